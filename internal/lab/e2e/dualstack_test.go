//go:build e2e

package e2e

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
)

func TestPodsReachEachOtherOverIPv6(t *testing.T) {
	t.Parallel()
	const leastMTU = 1350
	c := newPodClusterWith(t, today(), lab.DualStack, "--wg-mtu=1350")
	a := c.bakeWorker(today(), "i-00000000000006a01")
	b := c.bakeWorker(today(), "i-00000000000006b02")
	hosts := map[string]*machine{"vps": c.vps, a.id: a.machine, b.id: b.machine}
	for node := range hosts {
		c.deploy("on-"+node, node)
	}
	a.Boot()
	b.Boot()
	var pods []echoPod
	for node, host := range hosts {
		pods = append(pods, echoPod{Pod: c.awaitRunning("on-"+node, node), host: host})
	}

	assert.Equal(t, "10.207.0.1,fd00:207::1", c.hub.Node("vps").Address("InternalIP"))
	assert.ElementsMatch(t, []string{"10.207.0.2,fd00:207::2", "10.207.0.3,fd00:207::3"},
		[]string{c.hub.Node(a.id).Address("InternalIP"), c.hub.Node(b.id).Address("InternalIP")})
	for _, from := range pods {
		for _, to := range pods {
			if from.host == to.host {
				continue
			}
			require.Len(t, to.Status.PodIPs, 2)
			require.True(t, to.Status.PodIPs[1].IP.Is6())
			conn := from.connect(to, netip.AddrPortFrom(to.Status.PodIPs[1].IP, echoPort))
			conn.exchange()
			assert.Equal(t, leastMTU-70, conn.packetSize(), conn.name)
			from.connect(to, to.address()).exchange()
		}
	}

	a.awaitJoined()
	for _, m := range []*machine{c.vps, a.machine} {
		diagnosis := m.Diagnose("wgjoin", "doctor")
		assert.True(t, diagnosis.Healthy, "%s: %v", m.Name, diagnosis.Checks)
	}
}
