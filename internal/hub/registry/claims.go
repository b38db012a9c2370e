package registry

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// claim is something that only one holder may have.
type claim string

func nameClaim(name string) claim        { return claim("name " + name) }
func wireGuardClaim(key string) claim    { return claim("peer " + key) }
func addressClaim(addr netip.Addr) claim { return claim("address " + addr.String()) }
func tokenClaim(id string) claim         { return claim("token " + id) }

// Holder is a record that has an address, a name and keys for itself: a Lease, a Peer or a Hub.
type Holder interface {
	// At returns the holder's address on the tunnel.
	At() netip.Addr
	claims() []claim
	// leaseKey is "" for a holder that is no lease.
	leaseKey() protocol.Fingerprint
	putInto(*Records)
	deleteFrom(*Records)
}

// At implements Holder.
func (l Lease) At() netip.Addr                 { return l.Address }
func (l Lease) leaseKey() protocol.Fingerprint { return l.Key }
func (l Lease) putInto(r *Records)             { r.Leases = r.Leases.With(l.Key, l) }
func (l Lease) deleteFrom(r *Records)          { r.Leases = r.Leases.Without(l.Key) }

func (l Lease) claims() []claim {
	return []claim{
		nameClaim(l.Name),
		wireGuardClaim(l.WireGuardKey),
		addressClaim(l.Address),
		tokenClaim(l.TokenID),
		claim("key " + l.Key),
	}
}

// At implements Holder.
func (p Peer) At() netip.Addr               { return p.Address }
func (Peer) leaseKey() protocol.Fingerprint { return "" }
func (p Peer) putInto(r *Records)           { r.Peers = r.Peers.With(p.Name, p) }
func (p Peer) deleteFrom(r *Records)        { r.Peers = r.Peers.Without(p.Name) }

func (p Peer) claims() []claim {
	return []claim{claim("person " + p.Name), wireGuardClaim(p.PublicKey), addressClaim(p.Address)}
}

// At implements Holder.
func (h Hub) At() netip.Addr               { return h.Address }
func (Hub) leaseKey() protocol.Fingerprint { return "" }
func (h Hub) putInto(r *Records)           { r.Hubs = r.Hubs.With(h.Name, h) }
func (h Hub) deleteFrom(r *Records)        { r.Hubs = r.Hubs.Without(h.Name) }

func (h Hub) claims() []claim {
	return []claim{nameClaim(h.Name), wireGuardClaim(h.PublicKey), addressClaim(h.Address)}
}

// Conflict reports whether two holders claim the same thing, so that only one of them can stand.
func Conflict(a, b Holder) bool {
	return slices.ContainsFunc(a.claims(), func(c claim) bool { return slices.Contains(b.claims(), c) })
}

// HasRival reports whether some holder in the records has one of this holder's claims.
func (r Records) HasRival(holder Holder) bool {
	return slices.ContainsFunc(holder.claims(), r.claims.has)
}

// With adds a holder and its claims. The caller has made sure that it has no rival.
func (r Records) With(holder Holder) Records {
	holder.putInto(&r)
	r.index(holder)
	return r
}

// Grant is With for a holder that has just been given its address, which then no longer counts as freed.
func (r Records) Grant(holder Holder) Records {
	r.Freed = r.Freed.Without(holder.At().String())
	return r.With(holder)
}

// Without removes a holder that the records have, and its claims.
func (r Records) Without(holder Holder) Records {
	holder.deleteFrom(&r)
	for _, c := range holder.claims() {
		r.claims = r.claims.without(c)
	}
	return r
}

func (r *Records) index(holder Holder) {
	for _, c := range holder.claims() {
		r.claims = r.claims.with(c, holder.leaseKey())
	}
}

// Index makes records that a store has read fit for use. It fails if they cannot be right.
func (r Records) Index() (Records, error) {
	r.claims = tree[claim, protocol.Fingerprint]{}
	for key, lease := range r.Leases.All() {
		if lease.Key != key || !lease.Address.IsValid() || r.HasAddress(lease.Address) {
			return Records{}, fmt.Errorf("the lease of %.70q is not whole", lease.Name)
		}
		r.index(lease)
	}
	for _, peer := range r.Peers.All() {
		r.index(peer)
	}
	for _, hub := range r.Hubs.All() {
		r.index(hub)
	}
	return r, nil
}

// ByName finds a lease by its node's name.
func (r Records) ByName(name string) (Lease, bool) {
	key, _ := r.claims.get(nameClaim(name))
	return r.Leases.Get(key)
}

// ByWireGuardKey finds a lease by its machine's WireGuard key.
func (r Records) ByWireGuardKey(publicKey string) (Lease, bool) {
	key, _ := r.claims.get(wireGuardClaim(publicKey))
	return r.Leases.Get(key)
}

// HasName reports whether a lease or a hub has this name.
func (r Records) HasName(name string) bool { return r.claims.has(nameClaim(name)) }

// HasWireGuardKey reports whether a lease, a peer or a hub has this key.
func (r Records) HasWireGuardKey(key string) bool { return r.claims.has(wireGuardClaim(key)) }

// HasAddress reports whether a lease, a peer or a hub has this address.
func (r Records) HasAddress(addr netip.Addr) bool { return r.claims.has(addressClaim(addr)) }

// HasTokenID reports whether a lease has this token ID.
func (r Records) HasTokenID(id string) bool { return r.claims.has(tokenClaim(id)) }
