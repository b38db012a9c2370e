package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/store"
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
	CAHash   string          `json:"ca-hash"`
	Settings string          `json:"settings"`
	Identity config.Identity `json:"identity"`
	Database []byte          `json:"database"`
}

// MakeBackup returns a backup file's content. The hub may be running.
func MakeBackup(ctx context.Context, root host.Root) ([]byte, error) {
	database, err := Ask(ctx, root, api.Database, struct{}{})
	if err != nil {
		return nil, err
	}
	cfg, loadErr := config.Load(root)
	text, textErr := cfg.Marshal()
	ca, caErr := cfg.Server(root).CA()
	if err := cmp.Or(loadErr, textErr, caErr); err != nil {
		return nil, err
	}
	return json.Marshal(Backup{backupVersion, time.Now().UTC(), kube.HashCA(ca), string(text), cfg.Identity, database})
}

// ParseBackup checks a backup from end to end, and returns it with its settings.
func ParseBackup(data []byte, name string) (Backup, config.Config, error) {
	const fix = "give a file that `wgjoin hub backup` wrote"
	if len(data) > MaxBackup {
		what := fmt.Sprintf("%s is larger than the limit of %d MiB", name, MaxBackup>>20)
		return Backup{}, config.Config{}, fault.Usage(what, fix)
	}
	b, err := disk.DecodeVersioned[Backup](name, data, backupVersion, fix)
	if err == nil && (!b.Identity.Keys.Whole() || !opens(b.Database)) {
		err = disk.Damaged(name, fix)
	}
	if err != nil {
		return Backup{}, config.Config{}, fault.Usage(fault.From(err).What, fault.From(err).Fix)
	}
	cfg, err := config.Unmarshal([]byte(b.Settings), name)
	return b, cfg, err
}

func opens(database []byte) bool {
	dir, err := os.MkdirTemp("", "wgjoin-")
	if err != nil {
		return false
	}
	defer os.RemoveAll(dir)
	_ = os.WriteFile(dir+"/hub.db", database, 0o600) // Open refuses one that is missing or cut short.
	db, err := store.Open(dir + "/hub.db")
	return err == nil && db.Close() == nil
}

// CheckCluster fails unless k3s's data on this machine is that of the backup's cluster.
func (b Backup) CheckCluster(root host.Root, cfg config.Config) error {
	failure := fault.Usage("the backup is of another cluster", "restore that cluster's "+cfg.DataDir+"/server first")
	switch ca, err := cfg.Server(root).CA(); {
	case err != nil:
		failure.What, failure.Why = "k3s's data is not on this machine", err.Error()
		failure.Fix = "restore " + cfg.DataDir + "/server first: a hub's backup covers wgjoin only"
	case kube.HashCA(ca) != b.CAHash:
		failure.Why = fmt.Sprintf("its CA is %.12s..., and the CA here is %.12s...", b.CAHash, kube.HashCA(ca))
	default:
		return nil
	}
	return failure
}

// Unpack puts database and keys in place. The hub must be stopped.
func (b Backup) Unpack(root host.Root) error {
	if err := makeStateDir(root); err != nil {
		return err
	}
	if err := disk.Write(root.At(databaseFile), b.Database, 0o600); err != nil {
		return err
	}
	return b.Identity.Save(root)
}
