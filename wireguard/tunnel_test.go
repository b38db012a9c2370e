package wireguard

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	sandbox.Run(m.Run)
}

func parse(t require.TestingT, text string) *Config {
	config, err := Parse([]byte(text))
	require.NoError(t, err)
	return config
}

func TestAConfigShowsItsFileAndNoKey(t *testing.T) {
	config := parse(t, strings.Replace(sample.WGQuick, "\n\n", "\nDNS = 10.207.0.1\n", 1))
	assert.Equal(t, 1420, config.MTU)
	assert.Equal(t, "10.207.0.2", config.Address().String())
	assert.Equal(t, []string{"DNS"}, config.Ignored)
	assert.True(t, config.Reaches(config.Address()))
	assert.NotContains(t, fmt.Sprintf("%#v", *config), sample.PrivateKey)
}

// newTunnel is in the sandbox's own namespace, so these tests take turns.
func newTunnel(t *testing.T) *Tunnel {
	tunnel := &Tunnel{Name: "wg0"}
	t.Cleanup(func() {
		tunnel.Close()
		_, err := RemoveAll()
		require.NoError(t, err)
	})
	return tunnel
}

func mustObserve(t require.TestingT) netmap.Link {
	have, err := observe("wg0")
	require.NoError(t, err)
	return have
}

func drawConfig(t *rapid.T) *Config {
	key := func(n int) string { return wgtypes.Key{31: 64, 1: byte(n)}.String() }
	some := func(label string, least int, items ...string) string {
		return strings.Join(rapid.SliceOfNDistinct(rapid.SampledFrom(items), least, 3, rapid.ID).Draw(t, label), ",")
	}
	text := fmt.Sprintf("[Interface]\nPrivateKey=%s\nAddress=%s\nMTU=%d\nTable=%s\nFwMark=%d\n",
		key(rapid.IntRange(1, 2).Draw(t, "key")),
		some("addresses", 1, "10.1.0.2/16", "10.1.0.3/16", "10.2.0.2/32", "fd00::2/64"),
		rapid.IntRange(1280, 1420).Draw(t, "mtu"), rapid.SampledFrom([]string{"auto", "off", "1000"}).Draw(t, "table"),
		rapid.IntRange(0, 1).Draw(t, "mark"))
	for _, n := range rapid.SliceOfNDistinct(rapid.IntRange(10, 13), 1, 3, rapid.ID).Draw(t, "peers") {
		text += fmt.Sprintf("[Peer]\nPublicKey=%s\nAllowedIPs=%s\n",
			key(n), some("allowed", 0, "10.1.0.0/16", "10.0.0.0/8", "10.3.0.1", "fd00::/64", "fd01::/48"))
		extras := some("extras", 0,
			"PresharedKey="+key(n), "PersistentKeepalive=7", "Endpoint=127.0.0.1:9", "Endpoint=127.0.0.2:9")
		text += strings.ReplaceAll(extras, ",", "\n") + "\n"
	}
	return parse(t, text)
}

func TestApplyDoesWhatPlanSaidInPlaceAndThenHasNothingToDo(t *testing.T) {
	tunnel := newTunnel(t)
	ctx := t.Context()
	index := 0
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		planned, err := tunnel.Plan(ctx, config)
		require.NoError(t, err)
		done, err := tunnel.Apply(ctx, config)
		require.NoError(t, err)
		assert.Equal(t, planned, done)

		again, err := tunnel.Apply(ctx, config)
		require.NoError(t, err)
		assert.Empty(t, again)
		have := mustObserve(t)
		assert.ElementsMatch(t, config.Addresses, have.Addresses)
		assert.ElementsMatch(t, config.Routes(), have.Routes)
		assert.Len(t, have.Device.Peers, len(config.Peers))
		if index == 0 {
			index = have.Index
		}
		assert.Equal(t, index, have.Index)
	})
}

func TestTheLinkAndAnOperatorsRouteOutliveTheTunnel(t *testing.T) {
	tunnel := newTunnel(t)
	config := parse(t, sample.WGQuick)
	_, err := tunnel.Apply(t.Context(), config)
	require.NoError(t, err)
	index := mustObserve(t).Index
	require.NoError(t, netlink.RouteAdd(&netlink.Route{
		LinkIndex: index, Dst: netdump.IPNet(netip.MustParsePrefix("192.168.77.0/24")),
	}))

	tunnel.Close()
	_, err = tunnel.Apply(t.Context(), config)
	require.NoError(t, err)
	status, err := Inspect("wg0", netip.MustParseAddr("10.207.0.1"))
	require.NoError(t, err)
	assert.Equal(t, index, status.Index)
	assert.True(t, status.Running)
	assert.Equal(t, "203.0.113.7:51820", status.Endpoint.String())
	assert.False(t, status.Alive(time.Now()))
	_, err = netlink.RouteGet(net.ParseIP("192.168.77.1"))
	require.NoError(t, err)
	if status.Userspace {
		info, err := os.Stat(socketPath("wg0"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
}

func TestSomebodyElsesLinkIsNeitherChangedNorRemoved(t *testing.T) {
	tunnel := newTunnel(t)
	config := parse(t, sample.WGQuick)
	tunnel.Foreign = true
	_, err := tunnel.Apply(t.Context(), config)
	require.ErrorContains(t, err, "wg-quick@wg0.service is enabled")
	assert.Zero(t, mustObserve(t).Index)

	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "wg0"}}
	require.NoError(t, netlink.LinkAdd(bridge))
	t.Cleanup(func() { require.NoError(t, netlink.LinkDel(bridge)) })
	tunnel.Foreign = false
	require.ErrorContains(t, tunnel.Check(config), "wg0 exists, and wgjoin did not make it")
	_, err = tunnel.Apply(t.Context(), config)
	require.ErrorContains(t, err, "no WireGuard answers")
	removed, err := RemoveAll()
	require.NoError(t, err)
	assert.Empty(t, removed)
	assert.Empty(t, mustObserve(t).Addresses)
}

func TestOverlapsThatWouldMisrouteAreRefused(t *testing.T) {
	for _, c := range []struct {
		local           string
		gateway, refuse bool
	}{
		{local: "10.207.5.0/24", gateway: false, refuse: true},
		{local: "10.0.0.0/8", gateway: false, refuse: true},
		{local: "10.207.0.0/16", gateway: true, refuse: true},
		{local: "10.0.0.0/8", gateway: true, refuse: false},
		{local: "10.208.0.0/16", gateway: false, refuse: false},
	} {
		err := checkOverlap(netmap.NetMap{Addresses: []netip.Prefix{netip.MustParsePrefix("10.207.0.2/16")}},
			[]netdump.Network{{Prefix: netip.MustParsePrefix(c.local), Link: "ens5", Gateway: c.gateway}})
		if c.refuse {
			require.ErrorContains(t, err, "10.207.0.0/16 overlaps the local network "+c.local+" on ens5")
		} else {
			require.NoError(t, err)
		}
	}
}

func TestARouteIntoThePodRangeOverlapsOnlyTheMachinesOwnNetworks(t *testing.T) {
	config := parse(t, sample.WGQuick+"AllowedIPs = 10.42.0.0/16\n")
	config.K3sHasRun = true
	local := netdump.Network{Prefix: netip.MustParsePrefix("10.42.1.0/24"), Link: "br0", Virtual: true}
	require.NoError(t, checkOverlap(*config, []netdump.Network{local}))

	local.Virtual = false
	require.ErrorContains(t, checkOverlap(*config, []netdump.Network{local}), "narrow 10.42.0.0/16 in AllowedIPs")
}

// A name with an empty label fails without a query.
func TestAPeerWhoseNameDoesNotResolveKeepsNoOtherFromItsEndpoint(t *testing.T) {
	tunnel := newTunnel(t)
	config := parse(t, sample.WGQuick+"[Peer]\nPublicKey = "+sample.PresharedKey+"\nEndpoint = empty..label:1\n")
	lines, err := tunnel.Apply(t.Context(), config)

	unresolved, ok := errors.AsType[netmap.Unresolved](err)
	require.True(t, ok, err)
	assert.Equal(t, "empty..label:1", unresolved.Peer.Endpoint)
	assert.Contains(t, lines, "add peer "+sample.PeerKey+" at 203.0.113.7:51820")
	assert.Contains(t, lines, "add peer "+sample.PresharedKey)
}

func TestRedialReturnsToTheConfiguredEndpointOfAPeerThatHasRoamed(t *testing.T) {
	tunnel := newTunnel(t)
	config := parse(t, sample.WGQuick)
	server := netip.MustParseAddr("10.207.0.1")
	_, err := tunnel.Apply(t.Context(), config)
	require.NoError(t, err)

	moved, err := tunnel.Redial(t.Context(), config, server)
	require.NoError(t, err)
	assert.Zero(t, moved)

	roamed := wgtypes.PeerConfig{
		PublicKey: config.Peers[0].PublicKey,
		Endpoint:  &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9},
	}
	require.NoError(t, netdump.ConfigureDevice("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{roamed}}))
	moved, err = tunnel.Redial(t.Context(), config, server)
	require.NoError(t, err)
	assert.Equal(t, "203.0.113.7:51820", moved.String())

	lines, err := tunnel.Apply(t.Context(), config)
	require.NoError(t, err)
	assert.Empty(t, lines, "the peer is whole again")
}
