package hub

import (
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const keysVersion = 1

// Identity is keys.json.
type Identity struct {
	Version int           `json:"version"`
	Keys    protocol.Keys `json:"keys"`
	// Adopted is the public key of an adopted link, which is used in place of our own WireGuard key.
	Adopted string `json:"adopted-public-key,omitempty"`
}

// PublicKey returns the WireGuard key that workers are given.
func (i Identity) PublicKey() string {
	if i.Adopted != "" {
		return i.Adopted
	}
	return i.Keys.Tunnel().PublicKey().String()
}

// ReadIdentity reads the hub's keys under root.
func ReadIdentity(root string) (identity Identity, found bool, err error) {
	path := filepath.Join(root, keysFile)
	if identity, found, err = disk.ReadVersioned[Identity](path, keysVersion, restoreFix); found && !identity.Keys.Whole() {
		return Identity{}, false, &fault.Error{Kind: fault.Final, What: path + " is damaged", Fix: restoreFix}
	}
	return identity, found, err
}
