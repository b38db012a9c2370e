package registry

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// HubState is how far a hub is from serving workers.
type HubState string

const (
	// Serving is the state of a hub that has the cluster's records.
	Serving HubState = ""
	// Founding is the first hub's state until it has put its records into the cluster.
	Founding HubState = "founding"
	// Arriving is a later hub's state until it has read the records from the cluster.
	Arriving HubState = "arriving"
)

// Hub is one of the hubs that share the records. Each keeps its own Profile up to date.
type Hub struct {
	// Name is the name of its server's Node.
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	State   HubState   `json:"state,omitempty"`
	Added   time.Time  `json:"added"`
	// Key is the TLS key with which the hub asked to join. It is set while the hub is arriving.
	Key protocol.Fingerprint `json:"key,omitempty"`
	Profile
}

// Profile is what follows from a hub's own settings and keys.
type Profile struct {
	PublicKey   string               `json:"public-key"`
	Endpoint    string               `json:"endpoint"`
	MTU         int                  `json:"mtu,omitempty"`
	Fingerprint protocol.Fingerprint `json:"fingerprint,omitempty"`
	// Settings is a digest of the settings that should be the same on all hubs.
	Settings string `json:"settings,omitempty"`
}

// Shared reports whether the records are the cluster's, and not a single hub's own.
func (r Records) Shared() bool { return r.Hubs.Len() > 0 }

// Roster returns the stored hubs in the order on which all agree: the oldest first. A single hub stores none, so the
// service asks package membership instead.
func (r Records) Roster() []Hub {
	hubs := r.Hubs.Values()
	slices.SortFunc(hubs, func(a, b Hub) int {
		return cmp.Or(a.Added.Compare(b.Added), a.Address.Compare(b.Address))
	})
	return hubs
}

// HubAt finds a stored hub by its address on the tunnel.
func (r Records) HubAt(address netip.Addr) (Hub, bool) {
	for _, hub := range r.Hubs.All() {
		if hub.Address == address {
			return hub, true
		}
	}
	return Hub{}, false
}

// WithHub adds a hub, or replaces the one of its name.
func (r Records) WithHub(hub Hub) Records {
	if old, found := r.Hubs.Get(hub.Name); found {
		r = r.Without(old)
	}
	return r.Grant(hub)
}

// Alone returns the records as a single hub keeps them for itself.
func (r Records) Alone() Records {
	for _, hub := range r.Hubs.All() {
		r = r.Without(hub)
	}
	return r
}
