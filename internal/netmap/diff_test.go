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
	link.Device.PublicKey = m.PublicKey()
	link.Device.ListenPort = 40000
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
		"nothing": {file: sample.WGQuick, have: have, want: nil},
		"no link yet": {file: sample.WGQuick, have: Link{}, want: []string{
			"add address 10.207.0.2/16 to wg0", "bring wg0 up",
			"set the private key (public key " + have.Device.PublicKey.String() + ")", "add peer " + sample.PeerKey,
		}},
		"the MTU":  {file: edit("\n\n", "\nMTU = 1380\n"), have: have, want: []string{"set the MTU of wg0 to 1380"}},
		"the port": {file: edit("\n\n", "\nListenPort = 9\n"), have: have, want: []string{"listen on UDP 9"}},
		"the address": {file: edit("0.2/16", "0.3/16"), have: have, want: []string{
			"remove address 10.207.0.2/16 from wg0", "add address 10.207.0.3/16 to wg0",
		}},
		"one more range": {
			file: sample.WGQuick + "AllowedIPs = 10.9.0.0/24",
			have: have,
			want: []string{"route 10.9.0.0/24 through wg0", update},
		},
		"one range less": {
			file: sample.WGQuick, have: running(parse(t, sample.WGQuick+"AllowedIPs = 10.9.0.0/24")),
			want: []string{"remove route 10.9.0.0/24 from wg0", update},
		},
		"the keepalive": {file: sample.WGQuick + "PersistentKeepalive = 5", have: have, want: []string{update}},
		"another peer": {file: edit(sample.PeerKey, sample.PresharedKey), have: have, want: []string{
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
