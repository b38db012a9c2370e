package quick

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/lab"
)

// wgPeer returns the peer that has this private key and these allowed IPs.
func wgPeer(key wgtypes.Key, allowed ...string) wgtypes.PeerConfig {
	peer := wgtypes.PeerConfig{PublicKey: key.PublicKey()}
	for _, prefix := range allowed {
		peer.AllowedIPs = append(peer.AllowedIPs, *netdump.IPNet(netip.MustParsePrefix(prefix)))
	}
	return peer
}

// startTunnel brings wg0 up on a host, at 10.9.0.number and fd09::number.
func startTunnel(h *lab.Host, number int, key wgtypes.Key, peers ...wgtypes.PeerConfig) {
	config := wgtypes.Config{PrivateKey: &key, ListenPort: new(51820), Peers: peers}
	h.StartWireGuard("wg0", config, fmt.Sprintf("10.9.0.%d/24", number))
	ipv6 := netip.MustParsePrefix(fmt.Sprintf("fd09::%d/64", number))
	h.Do(func() error { return lab.SetUp("wg0", ipv6) })
}

// newRelayingHub makes a hub at 10.9.0.1 that forwards, a sender at 10.9.0.2 whose relay is that hub, and a receiver
// at 10.9.0.3. The receiver's relay is another hub, so from this one it takes only the hub's own addresses.
func newRelayingHub(t *testing.T) (hub, sender, receiver *lab.Host) {
	network := lab.NewNetwork(t)
	hub = network.NewPublicHost(t, "hub")
	sender = network.NewHost(t, "a")
	receiver = network.NewHost(t, "b")
	hubKey := lab.NewKey(t)
	senderKey := lab.NewKey(t)
	receiverKey := lab.NewKey(t)
	hubPeer := func(allowed ...string) wgtypes.PeerConfig {
		peer := wgPeer(hubKey, allowed...)
		peer.Endpoint = &net.UDPAddr{IP: net.ParseIP(lab.ServerAddress), Port: 51820}
		return peer
	}

	startTunnel(hub, 1, hubKey,
		wgPeer(senderKey, "10.9.0.2/32", "fd09::2/128"), wgPeer(receiverKey, "10.9.0.3/32", "fd09::3/128"))
	startTunnel(sender, 2, senderKey, hubPeer("10.9.0.0/24", "fd09::/64"))
	startTunnel(receiver, 3, receiverKey, hubPeer("10.9.0.1/32", "fd09::1/128"))
	hub.Write("/proc/sys/net/ipv4/ip_forward", "1")
	hub.Write("/proc/sys/net/ipv6/conf/all/forwarding", "1")
	return hub, sender, receiver
}

func TestOneOfSeveralHubsRelaysVXLANAsItsOwnAndClosesEtcd(t *testing.T) {
	t.Parallel()
	hub, sender, receiver := newRelayingHub(t)
	hub.Serve(":2379", http.NotFoundHandler())
	hub.Serve(":2380", http.NotFoundHandler())
	lab.Eventually(t, "the tunnel is up", func() bool {
		return sender.Reaches("10.9.0.1:2379") && receiver.Reaches("10.9.0.1:2379")
	})

	keeper := firewall.Keeper{Policy: firewall.Policy{Tunnel: "wg0", Relays: true}}
	repair := func() []string {
		var changes []string
		hub.Do(func() error {
			var err error
			changes, err = keeper.Repair()
			return err
		})
		return changes
	}
	repair()
	assert.False(t, crosses(t, sender, receiver, "10.9.0.3:8472"), "a single hub leaves the source alone")

	keeper.OtherHubs = []netip.Addr{netip.MustParseAddr("10.9.0.4")}
	assert.Len(t, repair(), 1)
	assert.Empty(t, repair())
	assert.True(t, crosses(t, sender, receiver, "10.9.0.3:8472"))
	assert.True(t, crosses(t, sender, receiver, "[fd09::3]:8472"))
	assert.True(t, crosses(t, hub, receiver, "10.9.0.3:8472"))
	assert.False(t, crosses(t, sender, receiver, "10.9.0.3:8473"), "all else keeps its source")
	for _, port := range []string{":2379", ":2380"} {
		assert.False(t, sender.Reaches(lab.ServerAddress+port))
		assert.True(t, sender.Reaches("10.9.0.1"+port))
	}

	hub.Do(func() error {
		conn := &nftables.Conn{}
		table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "wgjoin"}
		conn.FlushChain(&nftables.Chain{Table: table, Name: "masqueraded"})
		return conn.Flush()
	})
	assert.Len(t, repair(), 1)
	assert.True(t, crosses(t, sender, receiver, "10.9.0.3:8472"))

	keeper.OtherHubs = nil
	assert.Len(t, repair(), 1)
	assert.False(t, crosses(t, sender, receiver, "10.9.0.3:8472"))
	assert.True(t, sender.Reaches(lab.ServerAddress+":2379"))
}
