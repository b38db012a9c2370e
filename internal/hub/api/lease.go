package api

import (
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// knownLease is the common part of a lease, and the roster that it was made for.
type knownLease struct {
	protocol.Lease
	roster []registry.Hub
}

// common is the part of a lease that is the same for all workers. It is kept, since it takes a public key or two,
// and every worker asks at each change of the list.
func (s *Server) common() *protocol.Lease {
	roster := s.Control.Hubs.Roster()
	known := s.knownLease.Load()
	if known == nil || !slices.Equal(known.roster, roster) {
		known = &knownLease{s.leaseAmong(roster), roster}
		s.knownLease.Store(known)
	}
	return &known.Lease
}

// leaseAmong leaves this hub first, with the range: a wgjoin that cannot change between hubs relies on the one it asks.
func (s *Server) leaseAmong(roster []registry.Hub) protocol.Lease {
	lease := s.Config.Lease()
	for _, h := range roster {
		self := h.Address == s.Config.Address.Addr()
		if h.State == registry.Arriving && !self {
			continue
		}
		lease.Roster = append(lease.Roster, protocol.Hub{
			Name: h.Name, Address: h.Address, PublicKey: h.PublicKey, Endpoint: h.Endpoint,
			Server: s.serverURL(h.Address),
		})
		if !self {
			peer := protocol.Peer{
				PublicKey: h.PublicKey, Endpoint: h.Endpoint, AllowedIPs: s.Control.Peers.HostRanges(h.Address),
			}
			lease.Peers, lease.Hubs = append(lease.Peers, peer), append(lease.Hubs, h.Endpoint)
			lease.MTU = min(lease.MTU, h.MTU) // Hubs that gave different ones would restart k3s at each change of hub.
		}
	}
	return lease
}

// acquaintance is what a lease from this hub tells of the others.
func (s *Server) acquaintance() registry.Acquaintance {
	return registry.AcquaintanceOf(s.Store.Snapshot().Roster(), s.Config.Address.Addr())
}

func (s *Server) leaseAt(address netip.Addr) protocol.Lease {
	lease, addresses := *s.common(), s.Control.Peers.Prefixes(address)
	lease.Address = addresses[0]
	if len(addresses) > 1 {
		lease.Address6 = addresses[1]
	}
	return lease
}
