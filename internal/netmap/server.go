package netmap

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// How a link serves as the way to the k3s server, and to the other nodes.

// CheckServer fails unless addr can be the k3s server's.
func (m NetMap) CheckServer(addr netip.Addr) error {
	switch {
	case slices.ContainsFunc(m.Addresses, func(own netip.Prefix) bool { return own.Addr() == addr }):
		return fmt.Errorf("%s is this machine's own Address in wg-config; is that the server's file?", addr)
	case len(m.Narrowed) > 0 && !m.onLink(addr):
		return fmt.Errorf("%s is outside the range of Address, and in AllowedIPs %w; "+
			"and give the server's address on the tunnel", addr, errAllTraffic(m.Narrowed[0]))
	case !slices.ContainsFunc(m.Peers, func(p Peer) bool { return len(p.AllowedIPs) > 0 }):
		return fmt.Errorf("%s cannot be reached, since no [Peer] in wg-config has AllowedIPs; "+
			"give the server's peer the tunnel's range, such as 10.207.0.0/16", addr)
	case !m.Reaches(addr):
		return fmt.Errorf("%s is in no peer's AllowedIPs; "+
			"give the server's address on the tunnel, not its public one", addr)
	}
	return nil
}

func (m NetMap) onLink(addr netip.Addr) bool {
	return slices.ContainsFunc(m.Addresses, func(own netip.Prefix) bool { return own.Contains(addr) })
}

// RoutesTo reports whether the link's own routes bring it the packets for addr, with no rule of the operator's.
func (m NetMap) RoutesTo(addr netip.Addr) bool {
	return m.onLink(addr) || slices.ContainsFunc(m.Routes(), func(route Route) bool {
		return route.Table == mainTable && route.To.Contains(addr)
	})
}

// Carries reports whether any of this range is in some peer's AllowedIPs.
func (m NetMap) Carries(prefix netip.Prefix) bool {
	return slices.ContainsFunc(m.Peers, func(p Peer) bool { return slices.ContainsFunc(p.AllowedIPs, prefix.Overlaps) })
}

// ReachesOnly reports whether, of the addresses that nodes may have, AllowedIPs hold only the server's.
func (m NetMap) ReachesOnly(server netip.Addr) bool {
	for _, peer := range m.Peers {
		for _, allowed := range peer.AllowedIPs {
			ofNodes := allowed.IsSingleIP() || allowed.Contains(server) ||
				slices.ContainsFunc(m.Addresses, allowed.Overlaps)
			if ofNodes && allowed.Addr().Is4() == server.Is4() && allowed != netip.PrefixFrom(server, server.BitLen()) {
				return false
			}
		}
	}
	return m.Reaches(server)
}

// KeepingAlive returns the link with keepalives to the server, and whether they were off. Behind a NAT or
// a security group, nothing could reach a node that has been idle for half a minute without them.
func (m NetMap) KeepingAlive(server netip.Addr) (_ NetMap, wereOff bool) {
	m.Peers = slices.Clone(m.Peers)
	for i, peer := range m.Peers {
		if peer.Keepalive == 0 && peer.Endpoint != "" && (!server.IsValid() || peer.Reaches(server)) {
			m.Peers[i].Keepalive, wereOff = defaultKeepalive, true
		}
	}
	return m, wereOff
}

// Unresolved is the error of a peer that has no endpoint, since its name does not resolve.
type Unresolved struct {
	Peer  Peer
	Fault *fault.Error
}

func (u Unresolved) Error() string { return u.Fault.Error() }
func (u Unresolved) Unwrap() error { return u.Fault }
