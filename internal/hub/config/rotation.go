package config

import (
	"slices"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// These methods say how an Identity changes: by `hub rotate-keys` on this hub, or by following another hub.

// Rotated returns the identity with new keys, and with the old TLS key as its previous key.
func (i Identity) Rotated() Identity {
	i.Previous = protocol.Keys{TLS: i.Keys.TLS}
	i.Keys = protocol.NewKeys()
	return i
}

// WithoutPrevious returns the identity with its previous key retired.
func (i Identity) WithoutPrevious() Identity {
	i.Retired = append(slices.Clone(i.Retired), i.PreviousFingerprint())
	i.Previous = protocol.Keys{}
	return i
}

// Succeeds reports whether this identity is a later state of old, after a rotation or a retirement.
func (i Identity) Succeeds(old Identity) bool {
	oldFingerprint := old.Keys.Fingerprint()
	if !i.HasHad(oldFingerprint) {
		return false
	}
	rotated := i.Keys.Fingerprint() != oldFingerprint
	retiredMore := len(i.Retired) > len(old.Retired)
	return rotated || retiredMore
}

// Shared returns the part of the identity that all hubs share. It lacks the WireGuard key, which is each hub's own.
func (i Identity) Shared() Identity {
	i.Keys.WireGuard = nil
	i.Adopted = ""
	return i
}

// Agrees reports whether two identities have the same shared part.
func (i Identity) Agrees(other Identity) bool {
	return slices.Equal(i.Keys.TLS, other.Keys.TLS) &&
		slices.Equal(i.Previous.TLS, other.Previous.TLS) &&
		slices.Equal(i.Retired, other.Retired)
}

// WithShared returns the identity with its shared part taken from another hub's.
func (i Identity) WithShared(shared Identity) Identity {
	i.Keys.TLS = shared.Keys.TLS
	i.Previous = shared.Previous
	i.Retired = shared.Retired
	return i
}

// Following is WithShared for a hub that is already running. If the other hub has rotated the TLS key, it also makes a
// new WireGuard key, so that one rotation replaces the keys of all hubs.
func (i Identity) Following(shared Identity) Identity {
	if !slices.Equal(i.Keys.TLS, shared.Keys.TLS) {
		i.Keys.WireGuard = protocol.NewKeys().WireGuard
	}
	return i.WithShared(shared)
}
