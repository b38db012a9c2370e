package quick

import (
	"bytes"
	"image"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/makiuchi-d/gozxing"
	"github.com/makiuchi-d/gozxing/qrcode"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/report"
)

// laptop is a machine that has imported a peer's file into a WireGuard of its own.
func (s *site) laptop(file string) *lab.Host {
	link, err := netmap.ParseWGQuick([]byte(file))
	require.NoError(s.t, err)
	hub, h := link.Peers[0], s.network.NewHost(s.t, "laptop")
	change, _ := netmap.DiffDevice(*link, wgtypes.Device{},
		netmap.Endpoints{hub.PublicKey: netip.MustParseAddrPort(hub.Endpoint)})
	h.StartWireGuard("wg0", change, link.Addresses[0].String())
	return h
}

func TestAPeerReachesTheAPIAndTheNodesUntilItIsRemoved(t *testing.T) {
	s := newSite(t, "--reap-after=1s")
	key := lab.NewKey(t)
	own := lab.Ask[report.PeerConfig](s.Hub, "peer", "add", "Desk", "--public-key", key.PublicKey().String()+"\r\n")
	assert.NotContains(t, own.WGQuick, "PrivateKey =")
	file := s.Must("wgjoin", "hub", "peer", "add", "laptop")
	assert.Contains(t, file, "Address = 10.207.0.3/16\nMTU = 1420\n")
	for _, refused := range [][]string{
		{"laptop"}, {"twin", "--public-key", own.PublicKey}, {"bad", "--public-key=AAAA"}, {"two words"},
		{"empty", "--public-key="}, {"phone", "--qr", "--public-key", lab.NewKey(t).PublicKey().String()},
	} {
		assert.Equal(t, 2, s.Run(append([]string{"wgjoin", "hub", "peer", "add"}, refused...)...).Wait(), refused)
	}

	// A restore on a machine that has lost its database, and a restart, bring both back.
	s.backUp()
	s.restore(true)
	worker := s.joinInvited("home")
	assert.Equal(t, "10.207.0.4", s.Leases()["home"].Address.String(), "the peers' addresses are not leased")
	worker.Serve("10.207.0.4:80", http.NotFoundHandler())
	laptop := s.laptop(file)
	for _, address := range []string{lab.TunnelAddress + ":6443", "10.207.0.4:80"} {
		lab.Eventually(t, "the laptop reaches "+address, func() bool { return laptop.Reaches(address) })
	}
	peers := lab.Ask[report.HubPeers](s.Hub, "peer", "list")
	require.Len(t, peers, 2, "one that has never been heard outlasts reap-after")
	assert.Equal(t, []bool{true, false}, []bool{peers[0].Handshake.IsZero(), peers[1].Handshake.IsZero()})
	assert.NotContains(t, s.Leases(), "laptop")
	assert.NotContains(t, s.Service.Output()+s.Read("/var/backup"), strings.Fields(file)[3])

	s.Must("wgjoin", "hub", "peer", "remove", "LAPTOP")
	assert.False(t, laptop.Reaches(lab.TunnelAddress+":6443"))
	assert.Equal(t, 2, s.Run("wgjoin", "hub", "peer", "remove", "laptop").Wait())
	desk := s.laptop(strings.Replace(own.WGQuick, "[Interface]\n", "[Interface]\nPrivateKey = "+key.String()+"\n", 1))
	lab.Eventually(t, "the other gets in with its own key", func() bool { return desk.Reaches("10.207.0.4:80") })
}

func TestTheQRCodeIsThePeersFile(t *testing.T) {
	s := newSite(t)
	lines := strings.Split(s.Run("wgjoin", "hub", "peer", "add", "phone", "--qr").Stdout(), "\n")
	const scale = 4
	lines = lines[1 : len(lines)-2] // Half of each edge's line is the terminal's own dark ground.
	screen := image.NewGray(image.Rect(0, 0, scale*len([]rune(lines[0])), 2*scale*len(lines)))
	for y := range screen.Rect.Dy() {
		for x, cell := range []rune(lines[y/scale/2]) {
			if cell == '█' || cell == []rune("▀▄")[y/scale%2] {
				copy(screen.Pix[screen.PixOffset(x*scale, y):], bytes.Repeat([]byte{255}, scale))
			}
		}
	}
	bitmap, err := gozxing.NewBinaryBitmapFromImage(screen)
	require.NoError(t, err)
	hints := map[gozxing.DecodeHintType]any{gozxing.DecodeHintType_PURE_BARCODE: true}
	read, err := qrcode.NewQRCodeReader().Decode(bitmap, hints)
	require.NoError(t, err)
	phone := s.laptop(read.GetText())
	lab.Eventually(t, "the phone reaches the API", func() bool { return phone.Reaches(lab.TunnelAddress + ":6443") })
}

func TestAPeerOfAnAdoptedLinkGoesAndTheOperatorsStay(t *testing.T) {
	t.Parallel()
	vps, theirs := lab.NewNetwork(t).NewPublicHost(t, "vps"), lab.NewKey(t).PublicKey()
	taken := []net.IPNet{{IP: net.IPv4(10, 9, 0, 2), Mask: net.CIDRMask(32, 32)}}
	vps.StartWireGuard("wg0", wgtypes.Config{
		PrivateKey: new(lab.NewKey(t)), ListenPort: new(51820),
		Peers: []wgtypes.PeerConfig{{PublicKey: theirs, AllowedIPs: taken}},
	}, "10.9.0.1/24")
	vps.Must("wgjoin", "hub", "init", "--no-start", "--adopt", "--public-address", lab.ServerAddress)
	vps.Start("k3s", "server", "--disable-agent")
	lab.Administer(vps)
	assert.Contains(t, vps.Must("wgjoin", "hub", "peer", "add", "one"), "Address = 10.9.0.3/24")
	vps.Must("wgjoin", "hub", "peer", "add", "two")
	vps.Must("wgjoin", "hub", "peer", "remove", "one")
	assert.Len(t, vps.Device("wg0").Peers, 2)

	before := vps.Device("wg0").PublicKey
	assert.Contains(t, vps.Run("wgjoin", "hub", "rotate-keys", "--no-start").Output(), "is wg-quick's, and stays")
	vps.Must("wgjoin", "hub", "down", "--yes")
	device := vps.Device("wg0")
	require.Len(t, device.Peers, 1)
	assert.Equal(t, []wgtypes.Key{before, theirs}, []wgtypes.Key{device.PublicKey, device.Peers[0].PublicKey})
	assert.Empty(t, vps.Files("/etc/wgjoin", "/var/lib/wgjoin", "/etc/sysctl.d", "/etc/rancher/k3s/config.yaml.d"))
}

func TestTheAPIOpensToTheNamedRangesOnly(t *testing.T) {
	s := newSite(t, "--api-allow=198.51.100.0/25,2001:db8::/32")
	office := s.network.Internet("198.51.100.9").NewHost(t, "office")
	stranger := s.network.Internet("192.0.2.9").NewHost(t, "stranger")
	s.Wire(office, "office", "2001:db8::1/64", "2001:db8::2/64")
	s.Wire(stranger, "stranger", "2001:db9::1/64", "2001:db9::2/64")
	s.restartService()
	lab.Eventually(t, "IPv6 is up", func() bool {
		return office.Reaches("[2001:db8::1]:6443") && stranger.Reaches("[2001:db9::1]:51820")
	})
	assert.False(t, stranger.Reaches("[2001:db9::1]:6443"))
	assert.True(t, office.Reaches(lab.ServerAddress+":6443"))
	assert.False(t, office.Reaches(lab.ServerAddress+":10250"))
	assert.False(t, stranger.Reaches(lab.ServerAddress+":6443"))

	s.Must("wgjoin", "hub", "init", "--no-start", "--api-allow=none")
	s.restartService()
	assert.False(t, office.Reaches(lab.ServerAddress+":6443"))
}
