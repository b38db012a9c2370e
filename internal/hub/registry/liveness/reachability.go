package liveness

import (
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// Reachability is from how far away the hub is known to be reachable. A worker that is gone and one that cannot get
// through are equally silent, so silence counts only while something at least as far away as that worker gets through.
type Reachability int

// A greater Reachability includes the lesser ones.
const (
	Unreached Reachability = iota
	FromPrivate
	FromInternet
)

// ReachabilityFrom returns what a packet from this address shows.
func ReachabilityFrom(addr netip.Addr) Reachability {
	addr = addr.Unmap()
	switch {
	case netdump.IsPublic(addr):
		return FromInternet
	case addr.IsGlobalUnicast():
		return FromPrivate
	}
	return Unreached
}

// LastSeenAt returns the address from which a lease's machine has last come, or the zero Addr if that is not known.
func LastSeenAt(lease registry.Lease) netip.Addr {
	if lease.Endpoint.IsValid() {
		return lease.Endpoint.Addr()
	}
	return lease.Source
}

// Distance is the reachability that the hub needs for a lease's silence to count.
func Distance(lease registry.Lease) Reachability {
	addr := LastSeenAt(lease)
	if !addr.IsValid() {
		return FromInternet
	}
	return max(ReachabilityFrom(addr), FromPrivate)
}
