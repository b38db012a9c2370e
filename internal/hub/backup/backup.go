// Package backup makes, checks and unpacks the backups of a hub.
package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	// A backup of the hub alone has format 1. The head of an archive has format 2, and the fields of K3s.
	backupVersion, archiveVersion = 1, 2
	lastBackupFile                = host.HubState + "/last-backup.json"
	// MaxSize is far above what 65,000 leases need.
	MaxSize = 256 << 20
)

// Backup is all that the hub stores, private keys included.
type Backup struct {
	Version int       `json:"version"`
	Made    time.Time `json:"made"`
	// CAHash names the cluster that the workers belong to.
	CAHash   string          `json:"ca-hash"`
	Settings string          `json:"settings"`
	Identity config.Identity `json:"identity"`
	Database []byte          `json:"database"`
	// ServerNode is the name of the server's Node, and Hostname that of its machine.
	ServerNode string      `json:"server-node,omitempty"`
	Hostname   string      `json:"hostname,omitempty"`
	K3s        ArchivedK3s `json:"k3s,omitzero"`

	// records are the Database's, once Parse has read it.
	records registry.Records
}

// ArchivedK3s says what an archive has beside its head.
type ArchivedK3s struct {
	// Version is that of the binary, which is not in it. It is empty for a build that is no release.
	Version string   `json:"version,omitempty"`
	Paths   []string `json:"paths"`
}

// Make returns a backup file's content, or with k3s an archive's head. The hub may be running.
func Make(ctx context.Context, root host.Root, serverNode string, k3s ArchivedK3s,
	copyDatabase func(context.Context) ([]byte, error)) ([]byte, error) {
	made := time.Now().UTC() // What came later may be missing.
	database, err := copyDatabase(ctx)
	if err != nil {
		return nil, err
	}
	cfg, loadErr := config.Load(root)
	text, textErr := cfg.Marshal()
	ca, caErr := cfg.Server(root).CA()
	if err := cmp.Or(loadErr, textErr, caErr); err != nil {
		return nil, err
	}
	b := Backup{
		Version: backupVersion, Made: made, CAHash: kube.HashCA(ca), Settings: string(text), Identity: cfg.Identity,
		Database: database, ServerNode: serverNode, K3s: k3s,
	}
	b.Hostname, _ = os.Hostname()
	if len(k3s.Paths) > 0 { // Without a hostname, a restore has less to say.
		b.Version = archiveVersion
	}
	return json.Marshal(b)
}

type lastBackup struct {
	Version int `json:"version"`
	report.Backup
}

// Note remembers that one has just been saved. A disk that is read-only must not keep it from that.
func Note(root host.Root, withK3s bool) report.Backup {
	made := report.Backup{Made: time.Now().UTC().Truncate(time.Second), WithK3s: withK3s}
	_ = disk.WriteJSON(root.At(lastBackupFile), lastBackup{1, made})
	return made
}

// Last is zero if none is known of.
func Last(root host.Root) report.Backup {
	last, _, _ := disk.ReadVersioned[lastBackup](root.At(lastBackupFile), 1, "")
	return last.Backup
}

// Parse checks a backup from end to end, and returns it with its settings.
func Parse(data []byte, name string) (Backup, config.Config, error) {
	const fix = "give a file that `wgjoin hub backup` wrote"
	if len(data) > MaxSize {
		what := fmt.Sprintf("%s is larger than the limit of %d MiB", name, MaxSize>>20)
		return Backup{}, config.Config{}, fault.Usage(what, fix)
	}
	b, err := disk.DecodeVersioned[Backup](name, data, archiveVersion, fix)
	if err == nil {
		odd := func(path string) bool { return path != filepath.Join("/", path) || path == "/" }
		b.records, err = readCopy(b.Database)
		if err != nil || !b.Identity.Whole() || slices.ContainsFunc(b.K3s.Paths, odd) {
			err = disk.Damaged(name, fix)
		}
	}
	if err != nil {
		return Backup{}, config.Config{}, fault.Usage(fault.From(err).What, fault.From(err).Fix)
	}
	cfg, err := config.Unmarshal([]byte(b.Settings), name)
	return b, cfg, err
}

func readCopy(database []byte) (registry.Records, error) {
	dir, err := os.MkdirTemp("", "wgjoin-")
	if err != nil {
		return registry.Records{}, err
	}
	defer os.RemoveAll(dir)
	_ = os.WriteFile(dir+"/hub.db", database, 0o600) // The store refuses one that is missing or cut short.
	return readRecords(dir + "/hub.db")
}

func readRecords(path string) (registry.Records, error) {
	db, err := store.OpenToRead(path)
	if err != nil {
		return registry.Records{}, err
	}
	return db.Snapshot(), db.Close()
}

// Roster returns the hubs that shared its records, if several did.
func (b Backup) Roster() []registry.Hub { return b.records.Roster() }

// CheckCluster fails unless k3s's data on this machine is that of the backup's cluster.
func (b Backup) CheckCluster(root host.Root, cfg config.Config) error {
	failure := fault.Usage("the backup is of another cluster", "restore that cluster's "+cfg.DataDir+"/server first")
	ca, err := cfg.Server(root).CA()
	switch {
	case err != nil:
		failure.What, failure.Why = "k3s's data is not on this machine", err.Error()
		failure.Fix = "restore " + cfg.DataDir + "/server first: without --with-k3s, a backup covers wgjoin only"
	case kube.HashCA(ca) != b.CAHash:
		failure.Why = fmt.Sprintf("its CA is %.12s..., and the CA here is %.12s...", b.CAHash, kube.HashCA(ca))
	default:
		return nil
	}
	return failure
}

// Unpack puts records and keys in place, and keeps what the machine's own database knows better.
// It returns what the operator should know of that. The hub must be stopped.
func (b Backup) Unpack(ctx context.Context, root host.Root) (notes []string, _ error) {
	var known *registry.Known
	identity, found, _ := config.ReadIdentity(root) // Lost keys are a reason to restore.
	rotatedSince := found && identity.Succeeds(b.Identity)
	err := store.WhenFree(ctx, func() error {
		records, err := readRecords(root.At(host.HubDatabase))
		if err == nil {
			other := found && !rotatedSince && !b.Identity.HasHad(identity.Keys.Fingerprint())
			known = &registry.Known{Records: records, OtherHub: other}
		}
		return err
	})
	if errors.Is(err, store.ErrBusy) { // So is a lost database.
		return nil, err
	}
	records, notes := b.records.Restore(b.Made, known, time.Now())
	if err := state.MakeDir(root); err != nil {
		return nil, err
	}
	if err := store.Replace(root.At(host.HubDatabase), records.Alone()); err != nil {
		return nil, err
	}
	if rotatedSince {
		return append(notes, "This hub's keys were rotated after the backup, and the newer ones were kept."), nil
	}
	return notes, b.Identity.Save(root)
}
