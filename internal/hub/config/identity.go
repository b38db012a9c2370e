package config

import (
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	keysFile    = host.HubState + "/keys.json"
	keysVersion = 1
)

// Identity is keys.json.
type Identity struct {
	Version int           `json:"version"`
	Keys    protocol.Keys `json:"keys"`
	// Adopted is the public key of an adopted link, which is used in place of our own WireGuard key.
	Adopted string `json:"adopted-public-key,omitempty"`
}

// NewIdentity makes new keys.
func NewIdentity(adopted string) Identity { return Identity{keysVersion, protocol.NewKeys(), adopted} }

// PublicKey returns the WireGuard key that workers are given.
func (i Identity) PublicKey() string {
	if i.Adopted != "" {
		return i.Adopted
	}
	return i.Keys.Tunnel().PublicKey().String()
}

// Save writes keys.json.
func (i Identity) Save(root host.Root) error { return disk.WriteJSON(root.At(keysFile), i) }

// ReadIdentity reads keys.json.
func ReadIdentity(root host.Root) (identity Identity, found bool, err error) {
	identity, found, err = disk.ReadVersioned[Identity](root.At(keysFile), keysVersion, RestoreFix)
	if found && !identity.Keys.Whole() {
		return Identity{}, false, disk.Damaged(root.At(keysFile), RestoreFix)
	}
	return identity, found, err
}

// Hub is the settings and keys of a hub that has been set up.
type Hub struct {
	Config
	Identity
}

// Load reads both files.
func Load(root host.Root) (hub Hub, err error) {
	if hub.Config, err = Read(root); err != nil {
		return hub, err
	}
	var found bool
	if hub.Identity, found, err = ReadIdentity(root); err == nil && !found {
		err = fault.Refusal("", "the hub's keys are missing from "+root.At(host.HubState), RestoreFix)
	}
	return hub, err
}
