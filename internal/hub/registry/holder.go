package registry

import (
	"net/netip"
	"slices"
)

// Holder is a record that has an address and other things for itself: a Lease, a Peer or a Hub. A store that several
// hubs write needs these methods, since two of them may give the same name or key away at the same moment.
type Holder interface {
	// At returns the address.
	At() netip.Addr
	claims() []claim
	into(Records) Records
	outOf(Records) Records
}

// At implements Holder.
func (l Lease) At() netip.Addr { return l.Address }

// At implements Holder.
func (p Peer) At() netip.Addr { return p.Address }

// At implements Holder.
func (h Hub) At() netip.Addr { return h.Address }

func (l Lease) into(r Records) Records {
	r.Leases = r.Leases.With(l.Key, l)
	return r.indexed(l)
}

func (p Peer) into(r Records) Records {
	r.Peers = r.Peers.With(p.Name, p)
	return r.claiming(p.claims())
}

func (h Hub) into(r Records) Records {
	r.Hubs = r.Hubs.With(h.Name, h)
	return r.claiming(h.claims())
}

func (l Lease) outOf(r Records) Records {
	r.Leases = r.Leases.Without(l.Key)
	return r.releasing(l.claims())
}

func (p Peer) outOf(r Records) Records {
	r.Peers = r.Peers.Without(p.Name)
	return r.releasing(p.claims())
}

func (h Hub) outOf(r Records) Records {
	r.Hubs = r.Hubs.Without(h.Name)
	return r.releasing(h.claims())
}

// Rivals reports whether two holders cannot both stand.
func Rivals(a, b Holder) bool {
	return slices.ContainsFunc(a.claims(), func(c claim) bool { return slices.Contains(b.claims(), c) })
}

// Holding adds a holder, unless the records have a rival of it.
func (r Records) Holding(h Holder) (_ Records, added bool) {
	if slices.ContainsFunc(h.claims(), r.holders.Has) {
		return r, false
	}
	return h.into(r), true
}

// Releasing removes a holder that the records have, and leaves no trace of it.
func (r Records) Releasing(h Holder) Records { return h.outOf(r) }
