package quick

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/lab"
)

func TestAPeerWhoseNameDoesNotResolveIsTriedAgainAndBlocksNothing(t *testing.T) {
	w := newWorker(t)
	laptop := lab.NewKey(t).PublicKey()
	w.Write("/etc/wg0.conf", w.peer.File+"[Peer]\nPublicKey = "+laptop.String()+
		"\nEndpoint = laptop.test:51820\nAllowedIPs = 10.208.0.9/32\n")
	run := w.joined()
	assert.Contains(t, run.Output(), "cannot resolve the endpoint laptop.test:51820, of the peer "+laptop.String())

	w.Write("/etc/hosts", "203.0.113.99 laptop.test\n")
	run.Await("203.0.113.99:51820")
}

func TestAFileWithADefaultRouteAHookAndNoKeepalivesJoins(t *testing.T) {
	w := newWorker(t)
	edits := strings.NewReplacer(
		"AllowedIPs = 10.207.0.0/16", "AllowedIPs = 0.0.0.0/0, 10.9.0.0/24\nPersistentKeepalive = off",
		"/16\n", "/16\nTable = off\nPostUp = ip route add 10.9.0.0/24 dev %i\n",
	)
	w.Write("/etc/wg0.conf", edits.Replace(w.peer.File))
	w.joined()
	assert.Positive(t, w.Device("wg0").Peers[0].PersistentKeepaliveInterval)

	tunnel := w.Link("wg0").Index
	for to, tunnelled := range map[string]bool{"10.207.9.9": true, "10.9.0.1": true, "198.51.100.1": false} {
		w.Do(func() error {
			routes, err := netlink.RouteGet(net.ParseIP(to))
			if err != nil {
				return err
			}
			assert.Equal(t, tunnelled, routes[0].LinkIndex == tunnel, to)
			return nil
		})
	}
}
