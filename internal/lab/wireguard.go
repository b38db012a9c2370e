package lab

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// NewKey makes a private WireGuard key.
func NewKey(t T) wgtypes.Key {
	key, err := wgtypes.GeneratePrivateKey()
	require.NoError(t, err)
	return key
}

// StartWireGuard brings up a link that wgjoin did not make.
func (h *Host) StartWireGuard(name string, config wgtypes.Config, address string) {
	h.Start(Program("wireguard-go"), "--foreground", name)
	Eventually(h.t, name+" takes its settings", func() bool { return h.TryConfigure(name, config) == nil })
	h.Do(func() error { return SetUp(name, netip.MustParsePrefix(address)) })
	if config.ListenPort == nil {
		return
	}

	// wireguard-go notices by itself that its link is up, and only then listens.
	port := fmt.Sprintf(":%04X ", *config.ListenPort)
	Eventually(h.t, name+" listens", func() bool {
		return strings.Contains(h.Read("/proc/thread-self/net/udp"), port)
	})
}

// TryConfigure changes a WireGuard link of the host.
func (s netStack) TryConfigure(name string, config wgtypes.Config) error {
	return s.withWireGuard(func(client *wgctrl.Client) error { return client.ConfigureDevice(name, config) })
}

// Device reads a WireGuard link of the host. The result is empty if nothing answers for the link.
func (s netStack) Device(name string) wgtypes.Device {
	var device *wgtypes.Device
	err := s.withWireGuard(func(client *wgctrl.Client) error {
		var err error
		device, err = client.Device(name)
		return err
	})
	if err != nil {
		return wgtypes.Device{}
	}
	return *device
}

func (s netStack) withWireGuard(use func(*wgctrl.Client) error) error {
	return s.try(func() error {
		client, err := wgctrl.New()
		if err != nil {
			return err
		}
		defer client.Close()
		return use(client)
	})
}

// Peer is a worker's place on the tunnel.
type Peer struct {
	Address      string
	Key          wgtypes.Key
	PresharedKey wgtypes.Key
	// File is the text of the worker's wg-quick file.
	File string
}

const wgQuickFormat = `[Interface]
PrivateKey = %s
Address = %s/16

[Peer]
PublicKey = %s
PresharedKey = %s
Endpoint = %s:51820
AllowedIPs = 10.207.0.0/16
`

// AddPeer makes keys and an address for a worker, and adds the worker to the server's wg0.
func (c *Cluster) AddPeer() Peer {
	peer := Peer{
		Address:      fmt.Sprintf("10.207.0.%d", 1+c.peers.Add(1)),
		Key:          NewKey(c.t),
		PresharedKey: NewKey(c.t),
	}
	config := wgtypes.PeerConfig{
		PublicKey:    peer.Key.PublicKey(),
		PresharedKey: &peer.PresharedKey,
		AllowedIPs:   []net.IPNet{{IP: net.ParseIP(peer.Address), Mask: net.CIDRMask(32, 32)}},
	}
	require.NoError(c.t, c.TryConfigure("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{config}}))

	serverKey := c.Device("wg0").PublicKey
	peer.File = fmt.Sprintf(wgQuickFormat, peer.Key, peer.Address, serverKey, peer.PresharedKey, ServerAddress)
	return peer
}
