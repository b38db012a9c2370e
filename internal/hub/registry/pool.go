package registry

import (
	"net/netip"
	"slices"
)

// maxFreed bounds what is stored of the order in which addresses were
// freed. One that drops out has been free for longer than all that stay.
const maxFreed = 4096

// Pool is the tunnel's range, and what others hold in it.
type Pool struct {
	// Own is the hub's address, with the length of the range.
	Own netip.Prefix
	// Keys and Ranges are those of the hub itself, and of the operator's peers on an adopted link.
	Keys   []string
	Ranges []netip.Prefix
}

// nextAddress returns the one that has been free for longest, since a dead node's may linger in routes and caches.
// It returns the zero Addr if all are taken.
func (r Records) nextAddress(pool Pool) netip.Addr {
	free := func(addr netip.Addr) bool {
		reserved := slices.ContainsFunc(pool.Ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
		return !reserved && addr != pool.Own.Addr() && !r.holders.Has(addressClaim(addr))
	}
	network, addr := pool.Own.Masked(), r.Cursor
	for range 1 << (32 - network.Bits()) {
		if addr = addr.Next(); !network.Contains(addr) {
			addr = network.Addr()
		}
		edge := addr == network.Addr() || !network.Contains(addr.Next())
		if !edge && free(addr) && !r.Freed.Has(addr.String()) {
			return addr
		}
	}
	oldest, _ := r.freedOrder(free)
	return oldest
}

// freedOrder returns the usable address that was freed first, and the number of the one that was freed last.
func (r Records) freedOrder(usable func(netip.Addr) bool) (oldest netip.Addr, newest uint64) {
	var least uint64
	for text, number := range r.Freed.All() {
		if addr, err := netip.ParseAddr(text); err == nil && (!oldest.IsValid() || number < least) && usable(addr) {
			oldest, least = addr, number
		}
		newest = max(newest, number)
	}
	return oldest, newest
}

func (r Records) free(addr netip.Addr) Records {
	oldest, newest := r.freedOrder(netip.Addr.IsValid)
	if r.Freed.Len() >= maxFreed {
		r.Freed = r.Freed.Without(oldest.String())
	}
	r.Freed = r.Freed.With(addr.String(), newest+1)
	return r
}
