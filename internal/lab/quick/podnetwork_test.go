package quick

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
)

// addPodNetworks makes the links and routes that several pod networks leave on a node. The links do not have their
// usual names, so wgjoin must tell them by their shape.
func addPodNetworks(h *lab.Host) {
	addVeth(h, "as-cilium", "10.42.201.77/32")
	addRoute(h, "10.42.201.0/24", "10.42.201.77", "as-cilium")
	addRoute(h, "10.42.202.0/24", "10.42.201.77", "as-cilium")

	addLink(h, &netlink.Vxlan{LinkAttrs: named("as-calico"), VxlanId: 4096, Port: 4790}, "10.42.203.0/32")
	addRoute(h, "10.42.203.64/26", "", "as-calico")
	addVeth(h, "as-pod")
	addRoute(h, "10.42.203.5/32", "", "as-pod")

	addLink(h, bridge("as-flannel-wg"), "10.42.204.0/32")
	addRoute(h, "10.42.0.0/16", "", "as-flannel-wg")
	addLink(h, bridge("as-ipvs"), "10.43.0.77/32", "10.43.9.9/32")
	addLink(h, bridge("as-kube-router"), "10.42.205.1/24")
}

func TestTheLinksOfOtherPodNetworksAreNoOverlap(t *testing.T) {
	forEachWayToJoin(t, func(t *testing.T, m *managed) {
		if file := m.Read("/etc/wg0.conf"); file != "" {
			m.Write("/etc/wg0.conf", file+"AllowedIPs = 10.42.0.0/15\n")
		}
		addLink(m.Host, bridge("nodelocaldns"), "169.254.20.10/32", "10.43.0.10/32")
		m.up()

		addPodNetworks(m.Host)
		m.joinsAgainAfter(func() {
			m.stopUnit(k3sUnit)
			m.stopUnit(wgjoinUnit)
			m.loseWhatIsNotOnDisk()
			require.NoError(t, m.systemd.Start(wgjoinUnit))
		})
		assert.NotContains(t, m.Run(m.upCommand()...).Output(), "overlaps")
		assert.True(t, status(t, m.Host).Healthy)
		assert.Contains(t, m.Run("wgjoin", "doctor").Output(), "no local network overlaps the tunnel's range or the")
	})
}

func TestOverlayPortsAreClosedUnlessTheMachineItselfNeedsThem(t *testing.T) {
	w := newWorker(t)
	neighbour := w.network.NewHost(t, "neighbour")
	w.Wire(neighbour, "lan0", "192.168.7.1/24", "192.168.7.2/24")
	run := w.joined()
	for _, port := range []string{"4789", "6081"} {
		assert.False(t, crosses(t, neighbour, w.Host, "192.168.7.1:"+port), port)
		assert.True(t, crosses(t, w.cluster.Host, w.Host, w.peer.Address+":"+port), port)
	}
	require.True(t, crosses(t, neighbour, w.Host, "192.168.7.1:4790"))

	// Both links stay down, since a link that is up holds its port.
	overlays := map[string]*netlink.Vxlan{
		"10.42.9.0/32":   {LinkAttrs: named("pods"), VxlanId: 1, Port: 4790},
		"192.168.9.1/24": {LinkAttrs: named("office"), VxlanId: 2, Port: 4789},
	}
	for address, link := range overlays {
		addLink(w.Host, link, address)
		w.Do(func() error { return netlink.LinkSetDown(link) })
	}
	run.Await("close UDP 8472, UDP 6081, IPIP, UDP 4790 outside wg0")
	assert.False(t, crosses(t, neighbour, w.Host, "192.168.7.1:4790"))
	assert.True(t, crosses(t, neighbour, w.Host, "192.168.7.1:4789"))
}

func TestALANInsideThePodsRangeIsNamed(t *testing.T) {
	const overlap = "pod range 10.42.0.0/16 overlaps the local network 10.42.7.0/24 on office"
	forEachWayToJoin(t, func(t *testing.T, m *managed) {
		addVeth(m.Host, "office", "10.42.7.20/24")
		cases := []struct {
			command []string
			code    int
		}{
			{command: strings.Fields("wgjoin hub init --dry-run --public-address vps.test"), code: 2},
			{command: strings.Fields("wgjoin image check"), code: 1},
			{command: m.upCommand("--dry-run"), code: 0}, // Only the server knows its ranges.
			{command: m.upCommand(), code: 1},
		}
		for _, c := range cases {
			p := m.Run(c.command...)
			assert.Equal(t, c.code, p.Wait(), c.command)
			assert.Contains(t, p.Output(), overlap, c.command)
		}
		assert.Empty(t, m.starts())
	})
}

func TestAWorkerRefusesAClusterInWhichItsPodsCouldNotTalk(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		// server is the k3s server's config.
		server string
		// old and replacement change the worker's wg-quick file.
		old         string
		replacement string
	}{
		"flannel-backend is host-gw": {server: "flannel-backend: host-gw"},
		"ranges are IPv6 only":       {server: "cluster-cidr: fd00:42::/56\nservice-cidr: fd00:43::/112"},
		"add an IPv6 Address":        {server: lab.DualStack},
		"pods with IPv6 need 1350": {
			server:      lab.DualStack,
			old:         "/16\n",
			replacement: "/16, fd00:207::2/64\nMTU = 1349\n",
		},
		"WireGuard needs UDP 51820": {
			server:      "flannel-backend: wireguard-native",
			old:         "/16\n",
			replacement: "/16\nListenPort = 51820\n",
		},
	}
	for says, c := range cases {
		t.Run(says, func(t *testing.T) {
			m := newWorkerOf(t, c.server).manage()
			m.Write("/etc/wg0.conf", strings.Replace(m.Read("/etc/wg0.conf"), c.old, c.replacement, 1))
			up := m.Run(m.upCommand()...)
			assert.Equal(t, 1, up.Wait())
			assert.Contains(t, up.Output(), says)
			assert.Equal(t, fault.UnfitNetwork, status(t, m.Host).LastJoin.Error.Code)
			assert.Empty(t, m.starts())
		})
	}
}

func TestHostGatewayIsTakenWhereTheTunnelCarriesThePodsRange(t *testing.T) {
	w := newWorkerOf(t, "flannel-backend: host-gw")
	w.Write("/etc/wg0.conf", w.peer.File+"AllowedIPs = 10.42.0.0/16\n")
	assert.NotContains(t, w.joined().Output(), "host-gw")
}

func TestAStaticFileWithBothFamiliesGivesTheNodeBoth(t *testing.T) {
	w := newWorkerOf(t, lab.DualStack)
	w.Write("/etc/wg0.conf", strings.Replace(w.peer.File, "/16\n", "/16, fd00:207::2/64\n", 1)+
		"AllowedIPs = fd00:207::/64\n")
	w.joined()
	w.StartK3s()
	lab.Eventually(t, "it is healthy", func() bool { return status(t, w.Host).Healthy })
	assert.Equal(t, "10.207.0.2,fd00:207::2", w.cluster.Node("worker").Address("InternalIP"))
}

func TestADualStackHubLeasesBothFamiliesAndRelaysIPv6(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	network.ServerConfig = lab.DualStack
	s := openSite(t, network, "--network6=fd00:9::/64")
	a := s.joinInvited("a")
	b := s.joinInvited("b")
	assert.Equal(t, "10.207.0.1,fd00:9::1", s.Node("vps").Address("InternalIP"))
	assert.Equal(t, "10.207.0.3,fd00:9::3", s.Node("b").Address("InternalIP"))
	assert.True(t, crosses(t, a.Host, b.Host, "[fd00:9::3]:8472"))

	s.Service.Stop(syscall.SIGTERM)
	s.DeleteLink("wg0")
	s.StartService()
	lab.Eventually(t, "the hub relays again", func() bool { return crosses(t, b.Host, a.Host, "[fd00:9::2]:8472") })
}
