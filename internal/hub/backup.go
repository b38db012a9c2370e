package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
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

	// records are the Database's, once ParseBackup has read it.
	records registry.Records
}

// MakeBackup returns a backup file's content. The hub may be running.
func MakeBackup(ctx context.Context, root host.Root) ([]byte, error) {
	made := time.Now().UTC() // What came later may be missing.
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
	return json.Marshal(Backup{
		Version: backupVersion, Made: made, CAHash: kube.HashCA(ca), Settings: string(text), Identity: cfg.Identity,
		Database: database,
	})
}

// ParseBackup checks a backup from end to end, and returns it with its settings.
func ParseBackup(data []byte, name string) (Backup, config.Config, error) {
	const fix = "give a file that `wgjoin hub backup` wrote"
	if len(data) > MaxBackup {
		what := fmt.Sprintf("%s is larger than the limit of %d MiB", name, MaxBackup>>20)
		return Backup{}, config.Config{}, fault.Usage(what, fix)
	}
	b, err := disk.DecodeVersioned[Backup](name, data, backupVersion, fix)
	if err == nil {
		if b.records, err = readCopy(b.Database); err != nil || !b.Identity.Keys.Whole() {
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

// Unpack puts records and keys in place, and keeps what the machine's own database knows better.
// It returns what the operator should know of that. The hub must be stopped.
func (b Backup) Unpack(ctx context.Context, root host.Root) (notes []string, _ error) {
	var known *registry.Known
	err := whenFree(ctx, func() error {
		records, err := readRecords(root.At(databaseFile))
		if identity, found, _ := config.ReadIdentity(root); err == nil { // Lost keys are a reason to restore.
			other := found && identity.Keys.Fingerprint() != b.Identity.Keys.Fingerprint()
			known = &registry.Known{Records: records, OtherHub: other}
		}
		return err
	})
	if errors.Is(err, store.ErrBusy) { // So is a lost database.
		return nil, err
	}
	records, notes := b.records.Restore(b.Made, known, time.Now())
	if err := makeStateDir(root); err != nil {
		return nil, err
	}
	if err := store.Replace(root.At(databaseFile), records); err != nil {
		return nil, err
	}
	return notes, b.Identity.Save(root)
}
