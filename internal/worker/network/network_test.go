package network

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

// texts keeps the text of each event.
type texts []string

func (t *texts) add(event progress.Event) { *t = append(*t, event.Text) }

func peerAt(allowed string) netmap.Peer {
	return netmap.Peer{
		PublicKey:  protocol.NewKeys().Tunnel().PublicKey(),
		AllowedIPs: []netip.Prefix{netip.MustParsePrefix(allowed)},
	}
}

func TestALookupMayFailWhileThePeerOfSomeServerHasAnAddress(t *testing.T) {
	first := peerAt("10.207.0.0/16")
	second := peerAt("10.207.0.9/32")
	laptop := peerAt("10.208.0.1/32")
	oneHub := protocol.Roster{{Address: netip.MustParseAddr("10.207.0.1")}}
	twoHubs := protocol.Roster{oneHub[0], {Address: netip.MustParseAddr("10.207.0.9")}}

	for name, test := range map[string]struct {
		roster     protocol.Roster
		unresolved []netmap.Peer
		// warning is "" where the link must fail.
		warning string
	}{
		"a static server":      {unresolved: []netmap.Peer{laptop, first}},
		"another static peer":  {unresolved: []netmap.Peer{laptop}, warning: "it is not the server's"},
		"the only hub":         {roster: oneHub, unresolved: []netmap.Peer{first}},
		"the relay of two":     {roster: twoHubs, unresolved: []netmap.Peer{first}, warning: "there are other hubs"},
		"the other hub of two": {roster: twoHubs, unresolved: []netmap.Peer{second}, warning: "there are other hubs"},
		"both hubs":            {roster: twoHubs, unresolved: []netmap.Peer{first, second}},
	} {
		link := spec.Link{
			NetMap: netmap.NetMap{Peers: []netmap.Peer{first, second, laptop}},
			Server: &url.URL{Host: "10.207.0.1:6443"},
			Roster: test.roster,
		}
		var failures []error
		for _, peer := range test.unresolved {
			failures = append(failures, netmap.Unresolved{Peer: peer, Fault: fault.New("cannot resolve", "")})
		}

		var warnings texts
		err := tolerateLookups(t.Context(), link, errors.Join(failures...), warnings.add)
		if test.warning == "" {
			require.ErrorContains(t, err, "cannot resolve", name)
			continue
		}
		require.NoError(t, err, name)
		require.Len(t, warnings, 1, name)
		assert.Contains(t, warnings[0], test.warning, name)
	}
}

func TestAPortThatAnotherProgramHasIsNotAskedFor(t *testing.T) {
	link := spec.Link{Name: "missing0", Port: 51822}
	var warnings texts
	assert.Equal(t, 51822, withPort(link, warnings.add).NetMap.ListenPort)
	assert.Empty(t, warnings)

	other, err := net.ListenUDP("udp", &net.UDPAddr{Port: 51822})
	require.NoError(t, err)
	defer other.Close()
	assert.Zero(t, withPort(link, warnings.add).NetMap.ListenPort)
	assert.Len(t, warnings, 1)
}

func TestClosedPortsAreRepairedUntilTheFirewallIsTurnedOff(t *testing.T) {
	wanted := spec.ClosedPorts{Enabled: true, Tunnel: "wg0"}
	var ports Ports
	require.NoError(t, ports.Apply(t.Context(), wanted, progress.Discard))
	changes, err := PortChanges(wanted, progress.Discard)
	require.NoError(t, err)
	assert.Empty(t, changes)

	require.NoError(t, Remove(progress.Discard))
	var lines texts
	require.NoError(t, ports.repair(lines.add))
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "repair: close UDP 8472")

	lines = nil
	require.NoError(t, ports.Apply(t.Context(), spec.ClosedPorts{Tunnel: "wg0"}, lines.add))
	require.NoError(t, ports.repair(lines.add))
	assert.Equal(t, texts{"remove the nftables table wgjoin"}, lines)
}

func TestALinkThatIsRefusedLeavesThePortsClosedOutsideTheOldOne(t *testing.T) {
	running := spec.ClosedPorts{Enabled: true, Tunnel: "wg0"}
	n := New(nil)
	require.NoError(t, n.Ports.Apply(t.Context(), running, progress.Discard))
	t.Cleanup(func() { assert.NoError(t, Remove(progress.Discard)) })

	refused := spec.Link{Name: "lo"}
	err := n.BringUp(t.Context(), refused, spec.ClosedPorts{Enabled: true, Tunnel: "lo"}, progress.Discard)
	require.True(t, fault.Has(err, fault.ForeignLink), err)

	var repairs texts
	require.NoError(t, n.Ports.repair(repairs.add))
	assert.Empty(t, repairs)
}

func TestOpenPortsAreAFailureUnlessTheKernelHasNoNFTablesAndAreAlwaysToldOnce(t *testing.T) {
	for name, test := range map[string]struct {
		cause   error
		fails   bool
		warning string
	}{
		"a refused write": {cause: unix.EINVAL, fails: true, warning: "k3s's ports may be open: invalid argument"},
		"no nftables":     {cause: firewall.ErrUnavailable, warning: "UDP 8472 and TCP 10250 stay open"},
	} {
		var ports Ports
		var warnings texts
		for range 3 {
			err := ports.judgeRepair(test.cause, warnings.add)
			assert.Equal(t, test.fails, errors.Is(err, test.cause), name)
		}
		require.Len(t, warnings, 1, name)
		assert.Contains(t, warnings[0], test.warning, name)

		require.NoError(t, ports.judgeRepair(nil, warnings.add))
		_ = ports.judgeRepair(test.cause, warnings.add)
		assert.Len(t, warnings, 2, "%s: it has come back", name)
	}
}

func TestTheServerThatTakesAConnectionComesBeforeOneThatRefusesIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	listening := &url.URL{Host: listener.Addr().String()}
	refusing := &url.URL{Host: "127.0.0.1:1"}
	unrouted := &url.URL{Host: "192.0.2.1:6443"}

	assert.Same(t, listening, FirstReachable(t.Context(), []*url.URL{unrouted, refusing, listening}))
	assert.Same(t, refusing, FirstReachable(t.Context(), []*url.URL{unrouted, refusing}))
	assert.Same(t, unrouted, FirstReachable(t.Context(), []*url.URL{unrouted}))
}

func TestAMissingHandshakeIsExplainedByWhatIsKnown(t *testing.T) {
	called := wireguard.Status{Endpoint: netip.MustParseAddrPort("203.0.113.7:51820"), PublicKey: "KEY"}
	assert.Equal(t, "allow UDP 51820 inbound at the VPS and its provider", NoHandshake(called, true).Fix)
	assert.Contains(t, NoHandshake(called, false).Fix, "lists the peer KEY")
	assert.Contains(t, NoHandshake(wireguard.Status{}, false).Fix, "add Endpoint")
}
