package netmap

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// With several hubs, each is a peer with its own addresses. One of them, the relay, also has the ranges.

// addHubs gives each hub of the roster its own addresses, which a lease leaves out for the one that has the ranges.
func (m *NetMap) addHubs(lease protocol.Lease) error {
	for _, hub := range lease.Several() {
		i := slices.IndexFunc(m.Peers, func(p Peer) bool { return p.PublicKey.String() == hub.PublicKey })
		if i < 0 || !hub.Address.Is4() || !lease.Address.Contains(hub.Address) {
			return fmt.Errorf("its hub %.63q is no peer, or has no address on the tunnel", hub.Name)
		}
		own := []netip.Prefix{netip.PrefixFrom(hub.Address, 32)}
		if lease.Address6.Addr().Is6() { // The IPv6 address has the same place in its range.
			place, base := hub.Address.As4(), lease.Address.Masked().Addr().As4()
			addr := lease.Address6.Masked().Addr().As16()
			for j := range place {
				addr[len(addr)-len(place)+j] |= place[j] ^ base[j]
			}
			own = append(own, netip.PrefixFrom(netip.AddrFrom16(addr), 128))
		}
		m.Peers[i].AllowedIPs = append(m.Peers[i].AllowedIPs, missing(own, m.Peers[i].AllowedIPs)...)
	}
	return nil
}

// PeerFor returns the peer to which WireGuard sends the packets for addr, or zero.
func (m NetMap) PeerFor(addr netip.Addr) (found Peer) {
	bits := -1
	for _, peer := range m.Peers {
		for _, prefix := range peer.AllowedIPs {
			if prefix.Contains(addr) && prefix.Bits() > bits {
				found, bits = peer, prefix.Bits()
			}
		}
	}
	return found
}

// RelayingThrough returns the link with all ranges given to the hub at this address. Single addresses stay.
func (m NetMap) RelayingThrough(hub netip.Addr) NetMap {
	relay, ranges := m.PeerFor(hub).PublicKey, []netip.Prefix(nil)
	for _, peer := range m.Peers {
		ranges = append(ranges, slices.DeleteFunc(slices.Clone(peer.AllowedIPs), netip.Prefix.IsSingleIP)...)
	}
	m.Peers = slices.Clone(m.Peers)
	for i, peer := range m.Peers {
		m.Peers[i].AllowedIPs = missing(peer.AllowedIPs, ranges)
		if peer.PublicKey == relay {
			m.Peers[i].AllowedIPs = append(m.Peers[i].AllowedIPs, ranges...)
		}
	}
	return m
}

// MoveRelay returns the change that makes a hub the relay of a running link. WireGuard takes a range from the peer
// that had it as it gives it to another, so no packet finds it with neither, and no session ends.
func (m NetMap) MoveRelay(hub netip.Addr) wgtypes.Config {
	relay := m.RelayingThrough(hub).PeerFor(hub)
	change := wgtypes.PeerConfig{PublicKey: relay.PublicKey, UpdateOnly: true}
	for _, prefix := range relay.AllowedIPs {
		change.AllowedIPs = append(change.AllowedIPs, *netdump.IPNet(prefix))
	}
	return wgtypes.Config{Peers: []wgtypes.PeerConfig{change}}
}

// Relay returns the peer of a running link that has a range, or zero.
func Relay(device wgtypes.Device) wgtypes.Peer {
	for _, peer := range device.Peers {
		for i := range peer.AllowedIPs {
			if !netdump.Prefix(&peer.AllowedIPs[i]).IsSingleIP() {
				return peer
			}
		}
	}
	return wgtypes.Peer{}
}
