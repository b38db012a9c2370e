package netmap

import (
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Each hub is a peer with its own addresses. One of the hubs, the relay, also has the tunnel's ranges.

// RelayingThrough returns the link with all ranges given to the hub at this address. Single addresses stay with their
// peers. The link is unchanged if that hub has the ranges already, or if no peer has the address.
func (m NetMap) RelayingThrough(hub netip.Addr) NetMap {
	if !m.Reaches(hub) {
		return m
	}
	relay := m.PeerFor(hub).PublicKey
	ranges := withoutSingleIPs(m.allowedIPs())

	m.Peers = slices.Clone(m.Peers)
	for i, peer := range m.Peers {
		if peer.PublicKey == relay {
			m.Peers[i].AllowedIPs = slices.Concat(peer.AllowedIPs, without(ranges, peer.AllowedIPs))
		} else {
			m.Peers[i].AllowedIPs = without(peer.AllowedIPs, ranges)
		}
	}
	return m
}

// MoveRelay returns the change that makes a hub the relay of a running link. WireGuard moves a range from one peer to
// another in one step, so no packet finds the range with neither, and no session ends.
func (m NetMap) MoveRelay(hub netip.Addr) wgtypes.Config {
	relay := m.RelayingThrough(hub).PeerFor(hub)
	change := wgtypes.PeerConfig{PublicKey: relay.PublicKey, UpdateOnly: true, AllowedIPs: toIPNets(relay.AllowedIPs)}
	return wgtypes.Config{Peers: []wgtypes.PeerConfig{change}}
}

// Relay returns the peer of a running link that has a range, or the zero Peer.
func Relay(device wgtypes.Device) wgtypes.Peer {
	for _, peer := range device.Peers {
		if len(withoutSingleIPs(fromIPNets(peer.AllowedIPs))) > 0 {
			return peer
		}
	}
	return wgtypes.Peer{}
}
