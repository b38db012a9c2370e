package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// CheckCluster fails unless k3s's data under root is that of the backup's cluster.
func (b Backup) CheckCluster(root host.Root, hub config.Config) error {
	dir := serverDir(hub.DataDir)
	ca, err := hub.Server(root).CA()
	if err != nil {
		return fault.Usage("k3s's data is not on this machine",
			"restore "+dir+" first: without --with-k3s, a backup covers wgjoin only").Because(err)
	}
	if hash := kube.HashCA(ca); hash != b.CAHash {
		failure := fault.Usage("the backup is of another cluster", "restore that cluster's "+dir+" first")
		failure.Why = fmt.Sprintf("its CA is %.12s..., and the CA here is %.12s...", b.CAHash, hash)
		return failure
	}
	return nil
}

// HasKeysOf reports whether the backup is of the hub with this identity, before or after any rotation.
func (b Backup) HasKeysOf(identity config.Identity) bool {
	return identity.HasHad(b.Identity.Keys.Fingerprint()) || b.Identity.HasHad(identity.Keys.Fingerprint())
}

// Timestamp returns the time as part of a file's name.
func Timestamp() string { return time.Now().UTC().Format("20060102T150405") }

// KeptSuffix ends the name under which a restore keeps what it replaces.
func KeptSuffix() string { return ".before-" + Timestamp() }

// keepOwnFiles gives files a second name, under which they outlive their replacement. It returns those names.
func keepOwnFiles(root host.Root, paths []string) ([]string, error) {
	suffix := KeptSuffix()
	var kept []string
	for _, path := range paths {
		err := os.Link(root.At(path), root.At(path)+suffix)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) { // A run in the same second has kept it.
			continue
		}
		if err != nil {
			return nil, err
		}
		kept = append(kept, root.At(path)+suffix)
	}
	return kept, nil
}

// Unpack puts records and keys in place, and keeps what the machine's own database knows better. It returns what the
// operator should know of that. The hub must be stopped.
func (b Backup) Unpack(ctx context.Context, root host.Root) ([]string, error) {
	// Keys or a database that cannot be read are a reason to restore, and no reason to stop.
	identity, hasKeys, _ := config.ReadIdentity(root)
	rotatedSince := hasKeys && identity.Succeeds(b.Identity)
	current, err := state.ReadRecords(ctx, root)
	if errors.Is(err, store.ErrBusy) {
		return nil, err
	}
	var known *registry.Known
	if err == nil {
		known = &registry.Known{Records: current, OtherHub: hasKeys && !b.HasKeysOf(identity)}
	}

	records, notes := b.records.Restore(b.Made, known, time.Now())
	if err := state.MakeDir(root); err != nil {
		return nil, err
	}
	var lost []string
	if !hasKeys || known == nil || known.OtherHub { // Otherwise the keys and the records live on.
		lost = append(lost, config.KeysFile, host.HubDatabase)
	}
	if !disk.Holds(root.At(host.HubConfig), []byte(b.Settings), 0o600) {
		lost = append(lost, host.HubConfig)
	}
	kept, err := keepOwnFiles(root, lost)
	if err != nil {
		return nil, err
	}
	if len(kept) > 0 {
		notes = append(notes, "What this machine had is kept as "+strings.Join(kept, ", ")+".")
	}
	if err := store.Replace(root.At(host.HubDatabase), records.Alone()); err != nil {
		return nil, err
	}
	if rotatedSince {
		return append(notes, "This hub's keys were rotated after the backup, and the newer ones were kept."), nil
	}
	return notes, b.Identity.Save(root)
}
