package netmap

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestEachHubKeepsItsOwnAddressesAndOnlyTheRelayHasTheRanges(t *testing.T) {
	prefix := netip.MustParsePrefix
	addr := netip.MustParseAddr
	key := func() string { return protocol.NewKeys().Tunnel().PublicKey().String() }
	first := protocol.Hub{Address: addr("10.207.0.1"), PublicKey: key()}
	issuer := protocol.Hub{Address: addr("10.207.1.9"), PublicKey: key()}
	own := []netip.Prefix{prefix("10.207.0.1/32"), prefix("fd00:207::1/128")}
	lease := protocol.Lease{
		Address: prefix("10.207.0.2/16"), Address6: prefix("fd00:207::2/64"), MTU: 1420,
		Roster: []protocol.Hub{first, issuer},
		Peers: []protocol.Peer{
			{PublicKey: issuer.PublicKey, AllowedIPs: []netip.Prefix{prefix("10.207.0.0/16"), prefix("fd00:207::/64")}},
			{PublicKey: first.PublicKey, AllowedIPs: own},
		},
	}
	leased, err := FromLease(protocol.NewKeys().Tunnel(), lease)
	require.NoError(t, err)
	moved := leased.RelayingThrough(first.Address)
	assert.Equal(t, "[10.207.1.9/32 fd00:207::109/128] [10.207.0.1/32 fd00:207::1/128 10.207.0.0/16 fd00:207::/64]",
		fmt.Sprint(moved.Peers[0].AllowedIPs, moved.Peers[1].AllowedIPs))
	assert.Equal(t, issuer.PublicKey, leased.PeerFor(addr("10.207.5.5")).PublicKey.String(), "the lease's is unchanged")
	assert.Equal(t, leased.Ranges(), moved.Ranges())

	change := leased.MoveRelay(first.Address).Peers
	require.Len(t, change, 1)
	assert.Equal(t, first.PublicKey, change[0].PublicKey.String())
	assert.Len(t, change[0].AllowedIPs, 4)
	assert.False(t, change[0].ReplaceAllowedIPs)

	lease.Roster[0].PublicKey = key()
	_, err = FromLease(protocol.NewKeys().Tunnel(), lease)
	assert.ErrorContains(t, err, "is no peer")
}

func TestALinkWithOneHubHasNoRelayToMove(t *testing.T) {
	single := lease()
	hub := netip.MustParseAddr("10.207.0.1")
	single.Roster = []protocol.Hub{{Address: hub, PublicKey: single.Peers[0].PublicKey}}
	link, err := FromLease(leaseKey, single)
	require.NoError(t, err)
	assert.Equal(t, prefixes("10.207.0.0/16", "10.207.0.1/32"), link.Peers[0].AllowedIPs)

	for _, addr := range []netip.Addr{hub, netip.MustParseAddr("192.0.2.1"), {}} {
		assert.Equal(t, *link, link.RelayingThrough(addr), addr)
	}
}
