package hubclient

import (
	"net"
	"net/netip"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestHubsAreAskedInTheOrderOfTheirRank(t *testing.T) {
	a := endpointFor(hubA)
	b := endpointFor(hubB)
	c := endpointFor(hubC)
	addresses := []string{a, b, c, "named:1"}

	r := settled()
	assert.Equal(t, addresses, r.order(addresses))
	r.prefer("named:1")
	assert.Equal(t, []string{"named:1", a, b, c}, r.order(addresses))

	r.prefer(a)
	r.SetStale([]netip.Addr{hubB})
	pass(r, 10*time.Second, hubB, hubC)
	assert.Equal(t, []string{c, b, a, "named:1"}, r.order(addresses), "healthy, stale, silent, and unlisted")

	r.prefer(c)
	pass(r, time.Minute)
	assert.Equal(t, []string{c, a, b, "named:1"}, r.order(addresses), "no hub answers echoes")
}

func TestThePollMovesToAHubThatAnswersAndIsNotStale(t *testing.T) {
	r := settled()
	r.SetStale([]netip.Addr{hubB})
	assert.True(t, r.leave(hubA, time.Now()))
	assert.Equal(t, endpointFor(hubC), r.preferred)

	r = settled()
	pass(r, time.Minute)
	assert.False(t, r.leave(hubA, time.Now()), "none answers")
}

func TestWhileAllHubsAreStaleTheyAreAskedEverMoreRarely(t *testing.T) {
	r := settled()
	polled := hubA
	moves := 0
	start := time.Now()
	for now := start; now.Sub(start) < 10*time.Minute; now = now.Add(TickEvery) {
		r.markStale(polled)
		if r.leave(polled, now) {
			polled = netip.MustParseAddrPort(r.preferred).Addr()
			moves++
		}
	}
	assert.InDelta(t, 18, moves, 6)
	for _, hub := range r.hubs {
		assert.True(t, hub.stale, hub.Name)
	}

	r.SetStale(nil)
	for _, hub := range r.hubs {
		assert.False(t, hub.stale, hub.Name)
	}
}

func TestTheServersOfSilentHubsComeLast(t *testing.T) {
	client := New("")
	client.ranking = settled()
	pass(client.ranking, 10*time.Second, hubB, hubC)

	serverOf := func(hub netip.Addr) *url.URL { return &url.URL{Host: hub.String() + ":6443"} }
	assert.Equal(t, []*url.URL{serverOf(hubC), serverOf(hubB), serverOf(hubA)},
		client.RankServers([]*url.URL{serverOf(hubA), serverOf(hubC), serverOf(hubB)}))
}

func TestAHubIsKnownByItsEndpointOrByWhereTheTunnelHearsIt(t *testing.T) {
	key := protocol.NewKeys().Tunnel().PublicKey()
	heard := netip.MustParseAddrPort("203.0.113.9:51820")
	roster := rosterOf(hubA, hubB)
	roster[1].PublicKey = key.String()
	read := func(string) (wgtypes.Device, error) {
		return wgtypes.Device{Peers: []wgtypes.Peer{{PublicKey: key, Endpoint: net.UDPAddrFromAddrPort(heard)}}}, nil
	}

	assert.Equal(t, hubA, hubAt(read, "wg0", roster, protocol.Remote{Address: endpointFor(hubA), At: heard}))
	assert.Equal(t, hubB, hubAt(read, "wg0", roster, protocol.Remote{Address: "alias.test:51820", At: heard}))
	assert.Zero(t, hubAt(read, "wg0", roster, protocol.Remote{}))
	assert.Equal(t, []string{heard.String()}, heardEndpoints(read, "wg0", roster))
}
