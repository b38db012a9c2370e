package relay

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

var (
	first  = netip.MustParseAddr("10.207.0.1")
	second = netip.MustParseAddr("10.207.0.9")
	worker = netip.MustParseAddr("10.207.5.5")
)

type fixedChoice struct {
	relay netip.Addr
}

func (c *fixedChoice) Relay() netip.Addr { return c.relay }

// leasedLink is the link of a lease that the last of these hubs has given.
func leasedLink(t *testing.T, hubs ...netip.Addr) spec.Link {
	lease := protocol.Lease{Address: netip.MustParsePrefix("10.207.0.2/16"), MTU: 1420}
	for i, address := range hubs {
		key := protocol.NewKeys().Tunnel().PublicKey().String()
		allowed := netip.PrefixFrom(address, 32)
		if i == len(hubs)-1 {
			allowed = lease.Address.Masked()
		}
		lease.Roster = append(lease.Roster, protocol.Hub{Address: address, PublicKey: key})
		lease.Peers = append(lease.Peers, protocol.Peer{PublicKey: key, AllowedIPs: []netip.Prefix{allowed}})
	}
	netMap, err := netmap.FromLease(protocol.NewKeys().Tunnel(), lease)
	require.NoError(t, err)
	return spec.Link{Name: "missing0", NetMap: *netMap, Roster: lease.AllHubs()}
}

// applied returns the NetMap that a keeper would have applied.
func applied(keeper *Keeper) netmap.NetMap {
	var wanted netmap.NetMap
	keeper.Apply(func(netMap netmap.NetMap) { wanted = netMap })
	return wanted
}

func assertRelays(t *testing.T, hub netip.Addr, netMap netmap.NetMap) {
	t.Helper()
	assert.Equal(t, netMap.PeerFor(hub).PublicKey, netMap.PeerFor(worker).PublicKey)
}

func TestTheRangeGoesToTheChosenHubOnceThatIsOnTheLink(t *testing.T) {
	choice := &fixedChoice{relay: first}
	keeper := New(choice, progress.Discard)
	keeper.SetLink(leasedLink(t, first, second))
	assertRelays(t, first, applied(keeper))

	choice.relay = netip.MustParseAddr("10.207.0.77")
	assertRelays(t, first, applied(keeper))
	choice.relay = second
	assertRelays(t, second, applied(keeper))
}

func TestAMoveThatComesDuringAChangeOfTheLinkIsMadeAfterIt(t *testing.T) {
	var warnings []string
	choice := &fixedChoice{relay: first}
	keeper := New(choice, func(event progress.Event) { warnings = append(warnings, event.Text) })
	keeper.SetLink(leasedLink(t, first, second))

	keeper.Apply(func(netmap.NetMap) { choice.relay = second })
	require.Len(t, warnings, 1, "the link does not exist, so the move shows as its failure")
	assert.Contains(t, warnings[0], "cannot move the tunnel's range")
}

func TestAStaticLinkIsLeftAsItIs(t *testing.T) {
	static := leasedLink(t, first, second)
	static.Roster = nil
	keeper := New(&fixedChoice{relay: first}, progress.Discard)
	keeper.SetLink(static)

	assert.Equal(t, static.NetMap, applied(keeper))
	assert.Equal(t, static.NetMap, Planned(static))
}

func TestWithNoLinkYetTheFirstHubIsPlannedAsTheRelay(t *testing.T) {
	assertRelays(t, first, Planned(leasedLink(t, first, second)))
	assertRelays(t, second, Planned(leasedLink(t, second)))
}
