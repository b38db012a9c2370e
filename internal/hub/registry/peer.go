package registry

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Peer is a person's machine. It has an address on the tunnel and no Node, and stays until the operator removes it.
type Peer struct {
	Name      string     `json:"name"`
	Address   netip.Addr `json:"address"`
	PublicKey string     `json:"public-key"`
	Added     time.Time  `json:"added"`
}

func (p Peer) claims() []claim {
	return []claim{peerClaim(p.PublicKey), addressClaim(p.Address), claim("person " + p.Name)}
}

func (r Records) withPeer(p Peer) Records {
	r.Freed = r.Freed.Without(p.Address.String())
	return p.into(r)
}

// AddPeer gives a machine an address from the pool.
func (r Records) AddPeer(name, publicKey string, pool Pool, now time.Time) (Records, error) {
	address := r.nextAddress(pool, "") // A Node of the same name is another machine.
	switch {
	case r.Peers.Has(name):
		return r, fault.Usage("there is a peer "+name+" already",
			"choose another name, or first run: wgjoin hub peer remove "+name)
	case r.holders.Has(peerClaim(publicKey)), slices.Contains(pool.Keys, publicKey):
		return r, fault.Usage("another machine has this public key", "make a new key for this one")
	case !address.IsValid():
		return r, pool.errFull()
	}
	r.Cursor = address
	return r.withPeer(Peer{name, address, publicKey, now.UTC()}), nil
}

// RemovePeer frees its address.
func (r Records) RemovePeer(name string) (Records, error) {
	p, found := r.Peers.Get(name)
	if !found {
		return r, fault.Usage(fmt.Sprintf("there is no peer %.70q", name), "see: wgjoin hub peer list")
	}
	return p.outOf(r).free(p.Address), nil
}

// Holds reports whether a lease, a peer or a hub has this WireGuard key.
func (r Records) Holds(publicKey string) bool { return r.holders.Has(peerClaim(publicKey)) }

// AddressOf returns the address that the link must give to this key, or the zero Addr if it must not have the key.
func (r Records) AddressOf(publicKey string) netip.Addr {
	if l, found := r.ByPeer(publicKey); found && l.State != Leaving {
		return l.Address
	}
	for _, p := range r.Peers.All() {
		if p.PublicKey == publicKey {
			return p.Address
		}
	}
	return netip.Addr{}
}
