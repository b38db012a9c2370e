package netmap

import (
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// aliasOctet begins every alias. 238/8 is multicast, so it is nobody's network.
const aliasOctet = 238

// Alias returns the address that stands for a worker's address on a direct path. Both have the same ones'-complement
// sum, so swapping the two leaves every checksum right. Two addresses of one /8 never have the same alias. To keep it
// so, x.y.255.255 has no alias, since its sum is that of x.y.0.0.
func Alias(addr netip.Addr) (alias netip.Addr, ok bool) {
	if !addr.Is4() {
		return netip.Addr{}, false
	}

	// What the upper 16 bits gain by the new first octet, the lower 16 bits lose.
	const modulus = 0xffff
	octets := addr.As4()
	lower := int(octets[2])<<8 | int(octets[3])
	gain := (aliasOctet - int(octets[0])) << 8
	newLower := (lower - gain + modulus) % modulus

	alias = netip.AddrFrom4([4]byte{aliasOctet, octets[1], byte(newLower >> 8), byte(newLower)})
	return alias, lower != modulus
}

// IsDirect reports whether a peer is another worker, which has an alias and nothing else.
func IsDirect(peer wgtypes.Peer) bool {
	return len(peer.AllowedIPs) == 1 && AliasRange().Contains(firstAllowedIP(peer))
}

func firstAllowedIP(peer wgtypes.Peer) netip.Addr { return netdump.Prefix(&peer.AllowedIPs[0]).Addr() }

// AliasRange holds every alias.
func AliasRange() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{aliasOctet}), 8) }

// DiffDirect returns the changes that leave a link with these direct peers, at these aliases. It gives no peer an
// endpoint. It leaves alone any other peer, such as the hub, whatever key a worker claims.
func DiffDirect(want map[wgtypes.Key]netip.Addr, have []wgtypes.Peer) []wgtypes.PeerConfig {
	var changes []wgtypes.PeerConfig
	stays := make(map[wgtypes.Key]bool, len(have))
	for _, peer := range have {
		if IsDirect(peer) && firstAllowedIP(peer) != want[peer.PublicKey] {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
			continue
		}
		stays[peer.PublicKey] = true
	}

	for key, alias := range want {
		if !stays[key] {
			changes = append(changes, DirectPeer(key, alias, netip.AddrPort{}))
		}
	}
	return changes
}

// DirectPeer returns the change that adds a worker, with no keepalive, and with no endpoint if that is zero.
func DirectPeer(key wgtypes.Key, alias netip.Addr, endpoint netip.AddrPort) wgtypes.PeerConfig {
	peer := Peer{PublicKey: key, AllowedIPs: []netip.Prefix{singleIP(alias)}}
	change, _ := DiffPeer(peer, nil, endpoint)
	return change
}
