// Package state makes and reads the folder in which a hub keeps its keys and its database.
package state

import (
	"context"
	"os"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// Create makes an empty database and then the keys. From then on, a missing database is an error.
func Create(root host.Root, adoptedKey string) error {
	if err := MakeDir(root); err != nil {
		return err
	}
	path := root.At(host.HubDatabase)
	if !disk.Exists(path) {
		if err := store.Create(path); err != nil {
			return err
		}
	}

	// If the database was there already, either a run was cut short, or the keys are lost.
	db, err := store.Open(path)
	if err != nil {
		return err
	}
	leases := db.Snapshot().Leases.Len()
	if err := db.Close(); err != nil {
		return err
	}
	if leases > 0 {
		return fault.Refusal("", path+" holds leases, but the hub's keys are missing", config.RestoreFix)
	}
	return config.NewIdentity(adoptedKey).Save(root)
}

// CreateAmong is Create for a hub that joins others. The hub gets the rest of the records once its k3s runs.
func CreateAmong(root host.Root, roster []registry.Hub, identity config.Identity) error {
	var records registry.Records
	for _, hub := range roster {
		records = records.WithHub(hub)
	}
	if err := store.Replace(root.At(host.HubDatabase), records); err != nil {
		return err
	}
	return identity.Save(root)
}

// MakeDir makes the folder of the keys and the database, which only root may enter.
func MakeDir(root host.Root) error {
	dir := root.At(host.HubState)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o700)
}

// Remove deletes the keys and the database. It renames their folder first, so that no later run finds half a hub.
func Remove(root host.Root) error {
	dir := root.At(host.HubState)
	gone := dir + ".gone"
	if err := os.RemoveAll(gone); err != nil {
		return err
	}
	if !disk.Exists(dir) {
		return nil
	}
	if err := disk.Rename(dir, gone); err != nil {
		return err
	}
	return os.RemoveAll(gone)
}

// ReadRecords returns the records in the database of a hub that is stopped.
func ReadRecords(ctx context.Context, root host.Root) (registry.Records, error) {
	var records registry.Records
	err := store.WhenFree(ctx, func() error {
		db, err := store.OpenToRead(root.At(host.HubDatabase))
		if err != nil {
			return err
		}
		records = db.Snapshot()
		return db.Close()
	})
	return records, err
}
