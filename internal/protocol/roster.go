package protocol

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
)

// Hub is one of a cluster's several.
type Hub struct {
	// Name is that of its server's Node.
	Name      string     `json:"name"`
	Address   netip.Addr `json:"address"`
	PublicKey string     `json:"public-key"`
	Endpoint  string     `json:"endpoint"`
	// Server is where its k3s answers on the tunnel.
	Server string `json:"server"`
}

// LeaseVersion are the part of a lease that the operator can change on the hub, for all workers at once.
type LeaseVersion struct {
	MTU int `json:"mtu"`
	// Endpoint and PublicKey are those of the hub that gave the lease.
	Endpoint    string      `json:"endpoint"`
	PublicKey   string      `json:"public-key"`
	Fingerprint Fingerprint `json:"hub-fingerprint,omitempty"`
	// Retired counts the lease's.
	Retired int `json:"retired,omitempty"`
	// Hubs is a digest of all hubs' keys and endpoints. A wgjoin that cannot change between hubs leaves it out.
	Hubs string `json:"hubs,omitempty"`
}

// Version are zero for no lease.
func (l *Lease) Version() LeaseVersion {
	if l == nil || len(l.Peers) == 0 {
		return LeaseVersion{}
	}
	var hubs []string
	for _, peer := range l.Peers {
		hubs = append(hubs, peer.PublicKey+peer.Endpoint)
	}
	slices.Sort(hubs)
	digest := sha256.Sum256(fmt.Append(nil, hubs))
	return LeaseVersion{
		l.MTU, l.Peers[0].Endpoint, l.Peers[0].PublicKey, l.Fingerprint, len(l.Retired), fmt.Sprintf("%x", digest[:8]),
	}
}

// IsCurrent reports whether a holder of these terms has all that the lease gives, from whichever of its hubs.
func (l *Lease) IsCurrent(has LeaseVersion) bool {
	want := l.Version()
	if has.Hubs == "" {
		want.Hubs = ""
	}
	return slices.ContainsFunc(l.Peers, func(hub Peer) bool {
		want.Endpoint, want.PublicKey = hub.Endpoint, hub.PublicKey
		return has == want
	})
}
