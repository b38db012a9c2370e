package config

import (
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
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
	// Previous has the TLS key from before the last rotation, until that is retired.
	Previous protocol.Keys `json:"previous-keys,omitzero"`
	// Retired are the TLS keys that it has had before.
	Retired []protocol.Fingerprint `json:"retired-fingerprints,omitempty"`
}

// NewIdentity makes new keys.
func NewIdentity(adopted string) Identity {
	return Identity{Version: keysVersion, Keys: protocol.NewKeys(), Adopted: adopted}
}

// Whole reports whether no key is cut short. The other methods need that.
func (i Identity) Whole() bool {
	return i.Keys.Whole() && (len(i.Previous.TLS) == 0 || len(i.Previous.TLS) == len(i.Keys.TLS))
}

// PreviousFingerprint is "" unless an old key still serves.
func (i Identity) PreviousFingerprint() protocol.Fingerprint {
	if len(i.Previous.TLS) == 0 {
		return ""
	}
	return i.Previous.Fingerprint()
}

// Serves reports whether workers may know the hub by this key.
func (i Identity) Serves(f protocol.Fingerprint) bool {
	return f != "" && (f == i.Keys.Fingerprint() || f == i.PreviousFingerprint())
}

// HasHad reports whether this key is the hub's, or was.
func (i Identity) HasHad(f protocol.Fingerprint) bool {
	return i.Serves(f) || slices.Contains(i.Retired, f)
}

// Succeeds reports whether the identity has come of old, by a rotation or a retirement.
func (i Identity) Succeeds(old Identity) bool {
	was := old.Keys.Fingerprint()
	return i.HasHad(was) && (i.Keys.Fingerprint() != was || len(i.Retired) > len(old.Retired))
}

// Rotated returns the identity with new keys, and the old TLS key as its previous one.
func (i Identity) Rotated() Identity {
	i.Keys, i.Previous = protocol.NewKeys(), protocol.Keys{TLS: i.Keys.TLS}
	return i
}

// WithoutPrevious returns the identity once its previous key is retired.
func (i Identity) WithoutPrevious() Identity {
	i.Retired, i.Previous = append(slices.Clone(i.Retired), i.PreviousFingerprint()), protocol.Keys{}
	return i
}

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
	if found && !identity.Whole() {
		return Identity{}, false, disk.Damaged(root.At(keysFile), RestoreFix)
	}
	return identity, found, err
}

// Hub is the settings and keys of a hub that has been set up.
type Hub struct {
	Config
	Identity
}

// Lease returns the part of a lease that is the same for every worker, and needs no k3s.
func (h Hub) Lease() protocol.Lease {
	hub := protocol.Peer{PublicKey: h.PublicKey(), Endpoint: h.Endpoint()}
	for _, own := range h.Addresses() {
		hub.AllowedIPs = append(hub.AllowedIPs, own.Masked())
	}
	lease := protocol.Lease{
		MTU: h.MTU, Hubs: []string{h.Endpoint()}, Peers: []protocol.Peer{hub}, Server: h.ServerURL(),
		PodRanges: h.PodRanges, ServiceRanges: h.ServiceRanges, Retired: h.Retired,
	}
	if len(h.Previous.TLS)+len(h.Retired) > 0 {
		lease.Fingerprint = h.Keys.Fingerprint()
	}
	return lease
}

// Access returns how workers find the hub.
func (h Hub) Access() report.HubAccess {
	return report.HubAccess{Hub: h.Endpoint(), Fingerprint: h.Keys.Fingerprint(), Previous: h.PreviousFingerprint()}
}

// Load reads both files.
func Load(root host.Root) (hub Hub, err error) {
	hub.Config, err = Read(root)
	if err != nil {
		return hub, err
	}
	var found bool
	hub.Identity, found, err = ReadIdentity(root)
	if err == nil && !found {
		err = fault.Refusal("", "the hub's keys are missing from "+root.At(host.HubState), RestoreFix)
	}
	return hub, err
}
