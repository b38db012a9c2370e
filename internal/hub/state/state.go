// Package state makes and reads the folder in which a hub keeps its keys and its database.
package state

import (
	"cmp"
	"context"
	"errors"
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
	path := root.At(host.HubDatabase)
	err := MakeDir(root)
	if err == nil && !disk.Exists(path) {
		err = store.Create(path)
	}
	if err != nil {
		return err
	}
	db, err := store.Open(path) // If it was there, either a run was cut short, or the keys are lost.
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil || db.Snapshot().Leases.Len() > 0 {
		const lost = " holds leases, but the hub's keys are missing"
		return cmp.Or[error](err, fault.Refusal("", path+lost, config.RestoreFix))
	}
	return config.NewIdentity(adoptedKey).Save(root)
}

// CreateAmong is Create for a hub that joins others. It gets the rest of the records once its k3s runs.
func CreateAmong(root host.Root, roster []registry.Hub, identity config.Identity) error {
	var records registry.Records
	for _, h := range roster {
		records = records.WithHub(h)
	}
	if err := store.Replace(root.At(host.HubDatabase), records); err != nil {
		return err
	}
	return identity.Save(root)
}

// MakeDir makes the folder of the keys and the database.
func MakeDir(root host.Root) error {
	dir := root.At(host.HubState)
	return errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700))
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
