package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
)

// Lease is a node's place in the cluster.
type Lease struct {
	Address       netip.Prefix   `json:"address"`
	MTU           int            `json:"mtu"`
	Peers         []Peer         `json:"peers"`
	Server        string         `json:"server"`
	CA            string         `json:"ca"`
	K3sVersion    string         `json:"k3s-version,omitempty"`
	PodRanges     []netip.Prefix `json:"pod-ranges"`
	ServiceRanges []netip.Prefix `json:"service-ranges"`
	// Hubs are the addresses at which a hub can be asked.
	Hubs []string `json:"hubs"`
	// Roster is as the hub sent it, and a single hub sends none: read it through AllHubs.
	// Peers and Hubs begin with the hub that gave the lease, which also has the range and is the Server.
	Roster []Hub `json:"roster,omitempty"`
	// Address6 is the node's IPv6 address, in a cluster that has both families.
	Address6 netip.Prefix `json:"address6,omitzero"`
	// Ephemeral says that the hub reaps the node if it vanishes.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Fingerprint is that of the hub's key, if the hub has ever rotated its keys. Retired are keys to trust no more.
	Fingerprint Fingerprint   `json:"hub-fingerprint,omitempty"`
	Retired     []Fingerprint `json:"retired-fingerprints,omitempty"`
}

// Peer is a WireGuard peer that the node should have.
type Peer struct {
	PublicKey  string         `json:"public-key"`
	Endpoint   string         `json:"endpoint"`
	AllowedIPs []netip.Prefix `json:"allowed-ips"`
}

// Trusted returns the hub's keys: the ones that the settings name, as the lease has changed them. The lease may be nil.
func (l *Lease) Trusted(named []Fingerprint) []Fingerprint {
	if l == nil || l.Fingerprint == "" {
		return named
	}

	var trusted []Fingerprint
	for _, key := range named {
		if key != l.Fingerprint && !slices.Contains(l.Retired, key) {
			trusted = append(trusted, key)
		}
	}
	return append(trusted, l.Fingerprint)
}

// LeaseVersion is the part of a lease that the operator can change on the hub, for all workers at once.
type LeaseVersion struct {
	MTU int `json:"mtu"`
	// Endpoint and PublicKey belong to the hub that gave the lease.
	Endpoint    string      `json:"endpoint"`
	PublicKey   string      `json:"public-key"`
	Fingerprint Fingerprint `json:"hub-fingerprint,omitempty"`
	// Retired counts the lease's retired fingerprints.
	Retired int `json:"retired,omitempty"`
	// Hubs is a digest of all hubs' keys and endpoints.
	Hubs string `json:"hubs,omitempty"`
}

// Version returns zero for a nil lease.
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
		MTU:         l.MTU,
		Endpoint:    l.Peers[0].Endpoint,
		PublicKey:   l.Peers[0].PublicKey,
		Fingerprint: l.Fingerprint,
		Retired:     len(l.Retired),
		Hubs:        hex.EncodeToString(digest[:8]),
	}
}

// IsCurrent reports whether a holder of this version has all that the lease gives, from whichever of its hubs.
func (l *Lease) IsCurrent(has LeaseVersion) bool {
	want := l.Version()
	for _, hub := range l.Peers {
		want.Endpoint = hub.Endpoint
		want.PublicKey = hub.PublicKey
		if has == want {
			return true
		}
	}
	return false
}
