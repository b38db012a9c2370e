package hub

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// Create makes an empty database and then the keys. From then on, a missing database is an error.
func Create(root host.Root, adoptedKey string) error {
	path := root.At(databaseFile)
	err := makeStateDir(root)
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

func makeStateDir(root host.Root) error {
	dir := root.At(host.HubState)
	return errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700))
}
