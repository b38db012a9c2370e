package config

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// What several hubs have in common, and what each tells the others of itself.

// Shared returns the identity without its WireGuard key, which is each hub's own.
func (i Identity) Shared() Identity {
	i.Keys.WireGuard, i.Adopted = nil, ""
	return i
}

// Agrees reports whether two identities have the same shared part.
func (i Identity) Agrees(other Identity) bool {
	return slices.Equal(i.Keys.TLS, other.Keys.TLS) && slices.Equal(i.Previous.TLS, other.Previous.TLS) &&
		slices.Equal(i.Retired, other.Retired)
}

// With returns the identity with another's shared part.
func (i Identity) With(shared Identity) Identity {
	i.Keys.TLS, i.Previous, i.Retired = shared.Keys.TLS, shared.Previous, shared.Retired
	return i
}

// Following is With after a rotation on another hub, which replaces this one's WireGuard key too.
func (i Identity) Following(shared Identity) Identity {
	if !slices.Equal(i.Keys.TLS, shared.Keys.TLS) {
		i.Keys.WireGuard = protocol.NewKeys().WireGuard
	}
	return i.With(shared)
}

// alike has the settings that should be the same on all hubs.
func (c Config) alike() string {
	return fmt.Sprintf("%v %v %v %v %v %v", c.MTU, c.DirectPaths, c.ReapAfter, c.STSEndpoint, c.AWSHubRole, c.Issuers)
}

// Matches reports whether two hubs with these settings would treat workers alike.
func (c Config) Matches(other Config) bool { return c.alike() == other.alike() }

// Profile returns the hub's part of its own record.
func (h Hub) Profile() registry.Profile {
	return registry.Profile{
		PublicKey: h.PublicKey(), Endpoint: h.Endpoint(), MTU: h.MTU, Fingerprint: h.Keys.Fingerprint(),
		Settings: fmt.Sprintf("%.6x", sha256.Sum256([]byte(h.alike()))),
	}
}
