package registry

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// maxFreed bounds what is stored of the order in which addresses were
// freed. One that drops out has been free for longer than all that stay.
const maxFreed = 4096

// Pool is the tunnel's range, and what others hold in it.
type Pool struct {
	// Own is the hub's address, with the length of the range.
	Own netip.Prefix
	// Own6 is the same for IPv6, or zero.
	Own6 netip.Prefix
	// Keys and Ranges are those of the hub itself, and of the operator's peers on an adopted link.
	Keys   []string
	Ranges []netip.Prefix
	// Nodes are the cluster's. The records may not know them all, as after a restore.
	Nodes []*kube.Node
	// Remembered names the worker to which others may still send an address's packets directly. Only it can have that.
	Remembered map[netip.Addr]string
}

// Addresses returns those that go with a leased address. The IPv6 one has the same place in
// its range, so it needs no record.
func (p Pool) Addresses(leased netip.Addr) []netip.Addr {
	if !p.Own6.IsValid() {
		return []netip.Addr{leased}
	}
	own, base, addr := leased.As4(), p.Own.Masked().Addr().As4(), p.Own6.Masked().Addr().As16()
	for i := range own {
		addr[len(addr)-len(own)+i] |= own[i] ^ base[i]
	}
	return []netip.Addr{leased, netip.AddrFrom16(addr)}
}

// reserves reports whether the hub itself, or a peer of the operator's, has an address.
func (p Pool) reserves(addr netip.Addr) bool {
	return addr == p.Own.Addr() || addr == p.Own6.Addr() ||
		slices.ContainsFunc(p.Ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// nodeAddresses returns the addresses of the Node with this name, and those of all others.
func (p Pool) nodeAddresses(name string) (own []netip.Addr, others map[netip.Addr]bool) {
	others = make(map[netip.Addr]bool, len(p.Nodes))
	for _, node := range p.Nodes {
		if node.Name == name {
			own = node.Addresses
			continue
		}
		for _, addr := range node.Addresses {
			others[addr] = true
		}
	}
	return own, others
}

func (p Pool) errFull() error {
	return &fault.Error{
		Code: protocol.PoolFull,
		What: fmt.Sprintf("the hub has no free address in %s", p.Own.Masked()),
		Fix:  "wait for the nodes that are gone to be reaped, or remove them with: wgjoin hub remove NAME",
	}
}

// Displaced reports whether another Node has the lease's address, and its own has not. A restore
// causes that, if the address was leased again after the backup.
func (p Pool) Displaced(l Lease) bool {
	own, others := p.nodeAddresses(l.Name)
	return others[l.Address] && !slices.Contains(own, l.Address)
}

// Readdress gives a lease that is displaced another address.
func (r Records) Readdress(key protocol.Fingerprint, pool Pool) (Records, error) {
	l, err := r.Member(key)
	if err != nil || !pool.Displaced(l) {
		return r, err
	}
	address := r.nextAddress(pool, l.Name)
	if !address.IsValid() {
		return r, pool.errFull()
	}
	r.holders, l.Address = r.holders.without(addressClaim(l.Address)), address
	return r.withLease(l), nil
}

func (r Records) withLease(l Lease) Records {
	r.Freed = r.Freed.Without(l.Address.String())
	return l.into(r)
}

// nextAddress returns the one that the Node of this name has, if that is free. Else it returns the one that has been
// free for longest, since a dead node's may linger in routes and caches. It returns the zero Addr if all are taken.
func (r Records) nextAddress(pool Pool, name string) netip.Addr {
	network := pool.Own.Masked()
	own, others := pool.nodeAddresses(name)
	free := func(addr netip.Addr) bool {
		inside := network.Contains(addr) && addr != network.Addr() && network.Contains(addr.Next())
		return inside && !others[addr] && !r.holders.Has(addressClaim(addr)) &&
			cmp.Or(pool.Remembered[addr], name) == name &&
			!slices.ContainsFunc(pool.Addresses(addr), pool.reserves)
	}
	if i := slices.IndexFunc(own, free); i >= 0 {
		return own[i]
	}
	addr, preferred := r.Cursor, r.shareOf(pool.Own.Addr())
	var unused netip.Addr
	for range 1 << (32 - network.Bits()) {
		addr = addr.Next()
		if !network.Contains(addr) {
			addr = network.Addr()
		}
		if !free(addr) || r.Freed.Has(addr.String()) {
			continue
		}
		if preferred(addr) {
			return addr
		}
		unused = cmp.Or(unused, addr)
	}
	if !unused.IsValid() {
		unused, _ = r.freedOrder(free)
	}
	return unused
}

// shareOf returns which addresses a hub takes first. Of three it is every third, so that in a burst of joins the hubs
// do not all reach for the same one.
func (r Records) shareOf(hub netip.Addr) func(netip.Addr) bool {
	roster := r.Roster()
	place := slices.IndexFunc(roster, func(h Hub) bool { return h.Address == hub })
	return func(addr netip.Addr) bool { return place < 0 || int(addr.As4()[3])%len(roster) == place }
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
