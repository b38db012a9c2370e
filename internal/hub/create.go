package hub

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// Create makes an empty database and then the keys. From then on, a missing database is an error.
func Create(root host.Root, adoptedKey string) error {
	path := root.At(databaseFile)
	err := MakeStateDir(root)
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
	if err := store.Replace(root.At(databaseFile), records); err != nil {
		return err
	}
	return identity.Save(root)
}

// MakeStateDir makes the folder of the keys and the database.
func MakeStateDir(root host.Root) error {
	dir := root.At(host.HubState)
	return errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700))
}

// RemovePeers takes the peers of a hub that is stopped off a link, and leaves all others.
func RemovePeers(ctx context.Context, root host.Root, link string) error {
	var records registry.Records
	err := whenFree(ctx, func() (err error) {
		records, err = readRecords(root.At(databaseFile))
		return err
	})
	peers, linkErr := control.Link(link).Peers()
	if err = cmp.Or(err, linkErr); err != nil {
		return err
	}
	var changes []wgtypes.PeerConfig
	for _, peer := range peers {
		if records.Holds(peer.PublicKey.String()) {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		}
	}
	return control.Link(link).Change(changes)
}
