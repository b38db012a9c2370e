package registry

import (
	"cmp"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Reach is from how far away the hub is known to be reachable. A worker that is gone and one that cannot get through
// are equally silent, so silence counts only while something at least as far away as that worker does get through.
type Reach int32

// The reaches, from the least.
const (
	Unreached Reach = iota
	FromPrivate
	FromInternet
)

// ReachOf returns what an answer from this address shows.
func ReachOf(addr netip.Addr) Reach {
	addr = addr.Unmap()
	switch {
	case netdump.IsPublic(addr):
		return FromInternet
	case addr.IsGlobalUnicast():
		return FromPrivate
	}
	return Unreached
}

// LastSeenAt returns the address from which a lease's machine has last come, if that is known.
func (l Lease) LastSeenAt() netip.Addr { return cmp.Or(l.Endpoint.Addr(), l.Source) }

// Distance is the reach that a lease's silence needs.
func (l Lease) Distance() Reach {
	if !l.LastSeenAt().IsValid() {
		return FromInternet
	}
	return max(ReachOf(l.LastSeenAt()), FromPrivate)
}
