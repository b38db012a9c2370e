package netmap

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

// running returns the link that m describes, as the kernel would report it.
func running(m *NetMap) Link {
	link := Link{Index: 7, MTU: m.MTU, Ours: true, Up: true, Addresses: m.Addresses, Routes: m.Routes()}
	link.Device.PublicKey, link.Device.ListenPort = m.PublicKey(), 40000
	for _, peer := range m.Peers {
		config, _ := DiffPeer(peer, nil, netip.MustParseAddrPort("203.0.113.7:51820"))
		link.Device.Peers = append(link.Device.Peers, wgtypes.Peer{
			PublicKey: peer.PublicKey, PresharedKey: revealKey(peer.PresharedKey), Endpoint: config.Endpoint,
			AllowedIPs: config.AllowedIPs, PersistentKeepaliveInterval: peer.Keepalive,
		})
	}
	return link
}

func TestTheDifferenceIsOnlyWhatChanged(t *testing.T) {
	const update = "update peer " + sample.PeerKey
	have := running(parse(t, sample.WGQuick))
	for name, c := range map[string]struct {
		file string
		have Link
		want []string
	}{
		"nothing": {sample.WGQuick, have, nil},
		"no link yet": {sample.WGQuick, Link{}, []string{
			"add address 10.207.0.2/16 to wg0", "bring wg0 up",
			"set the private key (public key " + have.Device.PublicKey.String() + ")", "add peer " + sample.PeerKey,
		}},
		"the MTU":  {edit("\n\n", "\nMTU = 1380\n"), have, []string{"set the MTU of wg0 to 1380"}},
		"the port": {edit("\n\n", "\nListenPort = 9\n"), have, []string{"listen on UDP 9"}},
		"the address": {edit("0.2/16", "0.3/16"), have, []string{
			"remove address 10.207.0.2/16 from wg0", "add address 10.207.0.3/16 to wg0",
		}},
		"one more range": {
			sample.WGQuick + "AllowedIPs = 10.9.0.0/24", have, []string{"route 10.9.0.0/24 through wg0", update},
		},
		"one range less": {
			sample.WGQuick, running(parse(t, sample.WGQuick+"AllowedIPs = 10.9.0.0/24")),
			[]string{"remove route 10.9.0.0/24 from wg0", update},
		},
		"the keepalive": {sample.WGQuick + "PersistentKeepalive = 5", have, []string{update}},
		"another peer": {edit(sample.PeerKey, sample.PresharedKey), have, []string{
			"add peer " + sample.PresharedKey, "remove peer " + sample.PeerKey,
		}},
	} {
		want := *parse(t, c.file)
		change, lines := DiffDevice(want, c.have.Device, nil)
		assert.Equal(t, c.want, append(DiffLink(want, c.have).Describe("wg0"), lines...), name)
		assert.False(t, change.ReplacePeers, "%s: that would end every session", name)
	}
}

func TestAListenersPeersAreLeftAlone(t *testing.T) {
	listener, err := Listener(sample.PrivateKey, prefixes("10.207.0.2/16")[0], 40000)
	require.NoError(t, err)
	_, lines := DiffDevice(listener, running(parse(t, sample.WGQuick)).Device, nil)
	assert.Empty(t, lines)
}

func TestAnEndpointIsLeftAloneWhileHandshakesSucceed(t *testing.T) {
	now := time.Now()
	peer := func(age time.Duration) *wgtypes.Peer {
		return &wgtypes.Peer{Endpoint: &net.UDPAddr{}, LastHandshakeTime: now.Add(-age)}
	}
	assert.False(t, WantsEndpoint(peer(130*time.Second), false, now))
	assert.True(t, WantsEndpoint(peer(140*time.Second), false, now), "stale")
	assert.True(t, WantsEndpoint(peer(time.Second), true, now), "edited")
	assert.True(t, WantsEndpoint(nil, false, now), "new")
}
