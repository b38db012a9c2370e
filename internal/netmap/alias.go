package netmap

import (
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// aliasOctet begins every alias. 238/8 is multicast, so it is nobody's network.
const aliasOctet = 238

// Alias returns what stands for a worker's address on a direct path. It has the same ones'-complement sum,
// so swapping the two leaves every checksum right. Two addresses of one /8 never have the same alias.
// For that, x.y.255.255 has none, since its sum is that of x.y.0.0.
func Alias(addr netip.Addr) (alias netip.Addr, ok bool) {
	if !addr.Is4() {
		return netip.Addr{}, false
	}
	const ones = 0xffff
	octets := addr.As4()
	lower := int(octets[2])<<8 | int(octets[3])
	moved := (lower + ones + (int(octets[0])-aliasOctet)<<8) % ones
	return netip.AddrFrom4([4]byte{aliasOctet, octets[1], byte(moved >> 8), byte(moved)}), lower != ones
}

// IsDirect reports whether a peer is another worker, which has an alias and nothing else.
func IsDirect(peer wgtypes.Peer) bool {
	return len(peer.AllowedIPs) == 1 && AliasRange().Contains(netdump.Prefix(&peer.AllowedIPs[0]).Addr())
}

// AliasRange holds every alias.
func AliasRange() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{aliasOctet}), 8) }

// DiffDirect returns the changes that leave a link with these direct peers, by their aliases. It gives none an
// endpoint, and leaves alone any other peer, such as the hub, whatever key a worker claims.
func DiffDirect(want map[wgtypes.Key]netip.Addr, have []wgtypes.Peer) (changes []wgtypes.PeerConfig) {
	settled := make(map[wgtypes.Key]bool, len(have))
	for _, peer := range have {
		settled[peer.PublicKey] = !IsDirect(peer) || netdump.Prefix(&peer.AllowedIPs[0]).Addr() == want[peer.PublicKey]
		if !settled[peer.PublicKey] {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		}
	}
	for key, alias := range want {
		if !settled[key] {
			changes = append(changes, DirectPeer(key, alias, netip.AddrPort{}))
		}
	}
	return changes
}

// DirectPeer returns the change that adds a worker, at an endpoint unless that is zero. It has no keepalive.
func DirectPeer(key wgtypes.Key, alias netip.Addr, endpoint netip.AddrPort) wgtypes.PeerConfig {
	change, _ := DiffPeer(Peer{PublicKey: key, AllowedIPs: []netip.Prefix{netip.PrefixFrom(alias, 32)}}, nil, endpoint)
	return change
}
