package quick

import (
	"errors"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// crosses reports whether a datagram from one host reaches a port of another at this address.
func crosses(t *testing.T, from, to *lab.Host, address string) bool {
	var listener net.PacketConn
	to.Do(func() (err error) {
		listener, err = net.ListenPacket("udp", address)
		return err
	})
	defer listener.Close()
	conn, err := from.Dial(t.Context(), "udp", address)
	require.NoError(t, err)
	defer conn.Close()
	for range 5 {
		_, _ = conn.Write([]byte("x"))
		require.NoError(t, listener.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		if _, _, err := listener.ReadFrom(make([]byte, 1)); err == nil {
			return true
		}
	}
	return false
}

func TestVXLANIsClosedOnEveryLinkAndTheKubeletOnEveryPublicOne(t *testing.T) {
	w := newWorker(t)
	neighbour := w.network.NewHost(t, "neighbour")
	w.Wire(neighbour, "lan0", "192.168.7.1/24", "192.168.7.2/24")
	w.Wire(neighbour, "wan0", "198.51.100.1/24", "198.51.100.2/24")
	w.Serve(":10250", http.NotFoundHandler())
	require.True(t, crosses(t, neighbour, w.Host, "192.168.7.1:8472"))
	require.True(t, neighbour.Reaches("198.51.100.1:10250"))

	run := w.joined()
	assert.False(t, crosses(t, neighbour, w.Host, "192.168.7.1:8472"))
	assert.True(t, crosses(t, w.cluster.Host, w.Host, w.peer.Address+":8472"))
	assert.False(t, neighbour.Reaches("198.51.100.1:10250"))
	assert.True(t, neighbour.Reaches("192.168.7.1:10250"), "a private LAN keeps its access")

	// Now only a route of its own leads to the server, and to the neighbour.
	run.Stop(syscall.SIGTERM)
	w.Do(func() error {
		routes, err := netlink.RouteGet(net.ParseIP(lab.ServerAddress))
		for _, to := range []string{lab.ServerAddress, neighbour.Address().String()} {
			host := &net.IPNet{IP: net.ParseIP(to), Mask: net.CIDRMask(32, 32)}
			err = errors.Join(err, netlink.RouteAdd(&netlink.Route{Dst: host, Gw: routes[0].Gw}))
		}
		return errors.Join(err, netlink.RouteDel(&netlink.Route{Gw: routes[0].Gw}))
	})
	run = w.joined()
	assert.False(t, neighbour.Reaches(w.Address().String()+":10250"), "it has had a default route")
	run.Stop(syscall.SIGTERM)
	w.joined("--firewall=false")
	assert.True(t, neighbour.Reaches(w.Address().String()+":10250"))
}

func TestTheHubClosesTheAPIOnALinkThatGetsAPublicAddress(t *testing.T) {
	s := newSite(t)
	s.Wire(s.outside, "lan0", "192.168.7.1/24", "192.168.7.2/24")
	s.Wire(s.outside, "wan0", "2001:db8::1/64", "2001:db8::2/64")
	s.Service.Await("TCP 10250 and TCP 6443 on eth0 and wan0")
	assert.False(t, s.outside.Reaches("[2001:db8::1]:6443"))
	assert.True(t, s.outside.Reaches("[2001:db8::1]:51820"))
	assert.True(t, s.outside.Reaches("192.168.7.1:6443"))
}
