package registry

import (
	"net/netip"
	"slices"
	"time"
)

// Acquaintance is which hubs a worker has been told of. It is zero for one that has known only a single hub.
type Acquaintance struct {
	// Via is the hub that has told it, to which it sends all that is not for another that it knows.
	Via netip.Addr `json:"via"`
	// Newest is when the last of them was added.
	Newest time.Time `json:"newest"`
}

// AcquaintanceOf returns what a worker learns from a lease with this roster, which the hub at via gives it.
func AcquaintanceOf(roster []Hub, via netip.Addr) (a Acquaintance) {
	for _, h := range roster {
		if h.State != Arriving || h.Address == via {
			a = Acquaintance{via, h.Added}
		}
	}
	return a
}

// Detour returns the hub through which the one at self must reach a worker that has no peer for it, or else the zero
// Addr. A wgjoin of the first release may not ask for its lease for months, and k3s sends it to every server.
func (a Acquaintance) Detour(roster []Hub, self netip.Addr) (none netip.Addr) {
	known := func(hub netip.Addr) bool {
		return slices.ContainsFunc(roster, func(h Hub) bool { return h.Address == hub && !h.Added.After(a.Newest) })
	}
	switch {
	case len(roster) == 0, known(self):
		return none
	case known(a.Via):
		return a.Via
	case roster[0].Address != self:
		return roster[0].Address
	}
	return none
}
