package hub

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
)

// maxResting bounds what is stored of the order in which addresses were freed. One that drops out has rested longer than all that stay.
const maxResting = 4096

// pool hands out the address that has been free for longest, since a dead node's may linger in routes and caches.
type pool struct {
	own    netip.Prefix
	cursor netip.Addr // the address that was leased last
	// resting gives each freed address a number that counts up.
	resting map[netip.Addr]uint64
	newest  uint64
}

func newPool(own netip.Prefix, cursor netip.Addr, stored map[string]uint64) pool {
	p := pool{own: own, cursor: cursor, resting: map[netip.Addr]uint64{}}
	for text, number := range stored {
		if addr, err := netip.ParseAddr(text); err == nil {
			p.resting[addr], p.newest = number, max(p.newest, number)
		}
	}
	return p
}

// next returns the zero Addr if every address is taken.
func (p *pool) next(taken func(netip.Addr) bool) netip.Addr {
	network := p.own.Masked()
	addr := p.cursor
	for range 1 << (32 - network.Bits()) {
		if addr = addr.Next(); !network.Contains(addr) {
			addr = network.Addr()
		}
		edge := addr == network.Addr() || !network.Contains(addr.Next())
		if _, rests := p.resting[addr]; !edge && !rests && addr != p.own.Addr() && !taken(addr) {
			return addr
		}
	}
	return p.oldest(taken)
}

func (p *pool) oldest(skip func(netip.Addr) bool) netip.Addr {
	free := slices.DeleteFunc(slices.Collect(maps.Keys(p.resting)), skip)
	if len(free) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(free, func(a, b netip.Addr) int { return cmp.Compare(p.resting[a], p.resting[b]) })
}

func (p *pool) take(addr netip.Addr) (undo func()) {
	cursor := p.cursor
	number, rested := p.resting[addr]
	p.cursor = addr
	delete(p.resting, addr)
	return func() {
		if p.cursor = cursor; rested {
			p.resting[addr] = number
		}
	}
}

// release returns the edits that free addr, and what to call once they are committed.
func (p *pool) release(addr netip.Addr) (edits []edit, committed func()) {
	var forgotten netip.Addr
	edits = []edit{put(restingBucket, addr.String(), p.newest+1)}
	if len(p.resting) >= maxResting {
		forgotten = p.oldest(func(netip.Addr) bool { return false })
		edits = append(edits, drop(restingBucket, forgotten.String()))
	}
	return edits, func() {
		p.newest++
		p.resting[addr] = p.newest
		delete(p.resting, forgotten)
	}
}
