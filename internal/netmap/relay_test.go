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
	prefix, addr := netip.MustParsePrefix, netip.MustParseAddr
	key := func() string { return protocol.NewKeys().Tunnel().PublicKey().String() }
	first := protocol.Hub{Address: addr("10.207.0.1"), PublicKey: key()}
	giver := protocol.Hub{Address: addr("10.207.1.9"), PublicKey: key()}
	own := []netip.Prefix{prefix("10.207.0.1/32"), prefix("fd00:207::1/128")}
	lease := protocol.Lease{
		Address: prefix("10.207.0.2/16"), Address6: prefix("fd00:207::2/64"), MTU: 1420,
		Roster: []protocol.Hub{first, giver},
		Peers: []protocol.Peer{
			{PublicKey: giver.PublicKey, AllowedIPs: []netip.Prefix{prefix("10.207.0.0/16"), prefix("fd00:207::/64")}},
			{PublicKey: first.PublicKey, AllowedIPs: own},
		},
	}
	leased, err := FromLease(protocol.NewKeys().Tunnel(), lease)
	require.NoError(t, err)
	moved := leased.RelayingThrough(first.Address)
	assert.Equal(t, "[10.207.1.9/32 fd00:207::109/128] [10.207.0.1/32 fd00:207::1/128 10.207.0.0/16 fd00:207::/64]",
		fmt.Sprint(moved.Peers[0].AllowedIPs, moved.Peers[1].AllowedIPs))
	assert.Equal(t, giver.PublicKey, leased.PeerFor(addr("10.207.5.5")).PublicKey.String(), "the lease's is unchanged")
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
