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

func TestOneOfSeveralHubsRelaysVXLANAsItsOwnAndClosesEtcd(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	hub, sender, receiver := network.NewPublicHost(t, "hub"), network.NewHost(t, "a"), network.NewHost(t, "b")
	keys := []wgtypes.Key{lab.NewKey(t), lab.NewKey(t), lab.NewKey(t)}
	peer := func(i int, allowed ...string) wgtypes.PeerConfig {
		p := wgtypes.PeerConfig{PublicKey: keys[i].PublicKey()}
		for _, prefix := range allowed {
			p.AllowedIPs = append(p.AllowedIPs, *netdump.IPNet(netip.MustParsePrefix(prefix)))
		}
		if i == 0 {
			p.Endpoint = &net.UDPAddr{IP: net.ParseIP(lab.ServerAddress), Port: 51820}
		}
		return p
	}
	for i, peers := range [][]wgtypes.PeerConfig{
		{peer(1, "10.9.0.2/32", "fd09::2/128"), peer(2, "10.9.0.3/32", "fd09::3/128")},
		{peer(0, "10.9.0.0/24", "fd09::/64")},
		{peer(0, "10.9.0.1/32", "fd09::1/128")}, // The receiver's relay is another hub.
	} {
		h := []*lab.Host{hub, sender, receiver}[i]
		h.StartWireGuard("wg0", wgtypes.Config{PrivateKey: &keys[i], ListenPort: new(51820), Peers: peers},
			fmt.Sprintf("10.9.0.%d/24", i+1))
		h.Do(func() error { return lab.SetUp("wg0", netip.MustParsePrefix(fmt.Sprintf("fd09::%d/64", i+1))) })
	}
	hub.Write("/proc/sys/net/ipv4/ip_forward", "1")
	hub.Write("/proc/sys/net/ipv6/conf/all/forwarding", "1")
	hub.Serve(":2379", http.NotFoundHandler())
	hub.Serve(":2380", http.NotFoundHandler())
	lab.Eventually(t, "the tunnel is up", func() bool {
		return sender.Reaches("10.9.0.1:2379") && receiver.Reaches("10.9.0.1:2379")
	})
	keeper := firewall.Keeper{Policy: firewall.Policy{Tunnel: "wg0", Relays: true}}
	repair := func() (changes []string) {
		hub.Do(func() (err error) {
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
		conn, table := &nftables.Conn{}, &nftables.Table{Family: nftables.TableFamilyINet, Name: "wgjoin"}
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
