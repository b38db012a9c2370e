package netmap

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

func TestEachAddressHasItsOwnAliasWithTheSameChecksum(t *testing.T) {
	sum := func(addr netip.Addr) int {
		octets := addr.As4()
		return (int(octets[0])<<8 + int(octets[1]) + int(octets[2])<<8 + int(octets[3])) % 0xffff
	}
	for _, network := range prefixes("10.206.0.0/15", "192.168.0.0/16", "100.64.0.0/16") {
		seen := map[netip.Addr]bool{}
		for addr := network.Addr(); network.Contains(addr); addr = addr.Next() {
			alias, ok := Alias(addr)
			if !ok {
				require.Equal(t, []byte{255, 255}, addr.AsSlice()[2:])
				continue
			}
			if seen[alias] || sum(alias) != sum(addr) || !AliasRange().Contains(alias) {
				require.Fail(t, "a wrong alias", "%s for %s", alias, addr)
			}
			seen[alias] = true
		}
	}
	alias, _ := Alias(netip.MustParseAddr("10.207.0.2"))
	assert.Equal(t, "238.207.28.1", alias.String(), "workers of every release must agree")
}

func TestOnlyDirectPeersThatDifferAreChanged(t *testing.T) {
	hub := wgtypes.Key{1}
	kept := wgtypes.Key{2}
	moved := wgtypes.Key{3}
	gone := wgtypes.Key{4}
	added := wgtypes.Key{5}
	peer := func(key wgtypes.Key, allowed string) wgtypes.Peer {
		return wgtypes.Peer{PublicKey: key, AllowedIPs: []net.IPNet{*netdump.IPNet(prefixes(allowed)[0])}}
	}
	alias := func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{238, 0, 0, last}) }
	changes := DiffDirect(map[wgtypes.Key]netip.Addr{hub: alias(1), kept: alias(2), moved: alias(9), added: alias(4)},
		[]wgtypes.Peer{
			peer(hub, "10.207.0.0/16"), peer(kept, "238.0.0.2/32"),
			peer(moved, "238.0.0.3/32"), peer(gone, "238.0.0.4/32"),
		})
	require.Len(t, changes, 4)
	assert.Equal(t, []wgtypes.PeerConfig{{PublicKey: moved, Remove: true}, {PublicKey: gone, Remove: true}},
		changes[:2])
	assert.ElementsMatch(t, []wgtypes.PeerConfig{
		DirectPeer(moved, alias(9), netip.AddrPort{}), DirectPeer(added, alias(4), netip.AddrPort{}),
	}, changes[2:])
}
