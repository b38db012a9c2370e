package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
)

const (
	backupVersion = 1
	// MaxBackup is far above what 65,000 leases need.
	MaxBackup = 256 << 20
)

// Backup is all that the hub stores, private keys included. It holds nothing of k3s's.
type Backup struct {
	Version int       `json:"version"`
	Made    time.Time `json:"made"`
	// CAHash names the cluster that the workers belong to.
	CAHash   string   `json:"ca-hash"`
	Settings string   `json:"settings"`
	Identity Identity `json:"identity"`
	Database []byte   `json:"database"`
}

// Backup returns a backup file's content. The hub may be running.
func (a Admin) Backup(ctx context.Context) ([]byte, error) {
	database, err := call[[]byte](ctx, a, "/database", struct{}{})
	if err != nil {
		return nil, err
	}
	config, err := ReadConfig(a.Root)
	if err != nil {
		return nil, err
	}
	identity, _, identityErr := ReadIdentity(a.Root)
	settings, settingsErr := config.Marshal()
	ca, caErr := NewCluster(a.Root, config.DataDir, config.APIPort).CA()
	if err := errors.Join(identityErr, settingsErr, caErr); err != nil {
		return nil, err
	}
	return json.Marshal(Backup{backupVersion, time.Now().UTC(), kube.HashCA(ca), string(settings), identity, database})
}

// ParseBackup checks a backup from end to end, and returns it with its settings.
func ParseBackup(data []byte, name string) (Backup, Config, error) {
	const fix = "give a file that `wgjoin hub backup` wrote"
	if len(data) > MaxBackup {
		return Backup{}, Config{}, invalid(fmt.Sprintf("%s is larger than the limit of %d MiB", name, MaxBackup>>20), fix)
	}
	b, err := disk.DecodeVersioned[Backup](name, data, backupVersion, fix)
	if err == nil && (!b.Identity.Keys.Whole() || !opens(b.Database)) {
		err = &fault.Error{What: name + " is damaged", Fix: fix}
	}
	if err != nil {
		failure := fault.From(err)
		failure.Kind = fault.Invalid
		return Backup{}, Config{}, failure
	}
	config, err := parseConfig([]byte(b.Settings), name)
	return b, config, err
}

func opens(database []byte) bool {
	dir, err := os.MkdirTemp("", "wgjoin-")
	if err != nil {
		return false
	}
	defer os.RemoveAll(dir)
	if os.WriteFile(dir+"/hub.db", database, 0o600) != nil {
		return false
	}
	db, _, err := openDatabase(dir + "/hub.db")
	return err == nil && db.Close() == nil
}

// CheckCluster fails unless k3s's data on this machine is that of the backup's cluster.
func (b Backup) CheckCluster(root string, config Config) error {
	ca, err := NewCluster(root, config.DataDir, config.APIPort).CA()
	switch {
	case err != nil:
		return &fault.Error{Kind: fault.Invalid, What: "k3s's data is not on this machine", Why: err.Error(), Fix: "restore " + config.DataDir + "/server first: a hub's backup covers wgjoin only"}
	case kube.HashCA(ca) != b.CAHash:
		return &fault.Error{
			Kind: fault.Invalid,
			What: "the backup is of another cluster",
			Why:  fmt.Sprintf("its CA is %.12s..., and the CA here is %.12s...", b.CAHash, kube.HashCA(ca)),
			Fix:  "restore that cluster's " + config.DataDir + "/server first",
		}
	}
	return nil
}

// Unpack puts database and keys in place. The hub must be stopped.
func (b Backup) Unpack(root string) error {
	dir := filepath.Join(root, StateDir)
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := disk.Write(filepath.Join(root, databaseFile), b.Database, 0o600); err != nil {
		return err
	}
	return disk.WriteJSON(filepath.Join(root, keysFile), b.Identity)
}
