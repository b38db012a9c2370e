//go:build e2e

package e2e

import (
	"net/netip"
	"strings"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/report"
)

// These steps check what an operator sees on the second server of a cluster that has grown to two.

func (g *growth) diagnose() map[report.CheckID]report.Check {
	checks := map[report.CheckID]report.Check{}
	for _, check := range g.second.Diagnose("wgjoin", "doctor").Checks {
		checks[check.ID] = check
	}
	return checks
}

func (g *growth) showsBothHubs() {
	t := g.t
	var checks map[report.CheckID]report.Check
	lab.Eventually(t, "a hub reaps", func() bool {
		checks = g.diagnose()
		return checks["reaper"].Status == report.Passed
	})
	for _, id := range []report.CheckID{"quorum", "hub-settings", "unleased-nodes", "firewall"} {
		assert.Equal(t, report.Passed, checks[id].Status, checks[id])
	}
	assert.Contains(t, checks["hubs"].Cause, "less safe than one")
	assert.Contains(t, checks["round-trip"].Detail+checks["round-trip"].Cause, "first")
	assert.Regexp(t, `Hubs +2, with a quorum\n  first .*relays.*\n  second .*this one`,
		g.second.Run("wgjoin", "hub", "status").Stdout())

	link, err := netmap.ParseWGQuick([]byte(g.second.Must("wgjoin", "hub", "peer", "add", "laptop")))
	require.NoError(t, err)
	require.Len(t, link.Peers, 2)
	assert.Equal(t, lab.ServerAddress+":51820", link.Peers[0].Endpoint)
	assert.Contains(t, link.Peers[0].AllowedIPs, g.lease.Address.Masked(), "the first hub relays")
	g.second.Must("wgjoin", "hub", "peer", "remove", "laptop")

	kubeconfig := g.second.Must("wgjoin", "hub", "kubeconfig")
	assert.Equal(t, 2, strings.Count(kubeconfig, "server: https://"))
	g.second.Write("/root/laptop.yaml", kubeconfig)
	g.second.Must("/opt/kube/bin/kubectl", "--kubeconfig=/root/laptop.yaml", "--context=wgjoin-"+lab.ServerAddress,
		"get", "nodes")
}

func (g *growth) doctorNamesTheLostServer() {
	checks := g.diagnose()
	assert.Equal(g.t, report.Failed, checks["quorum"].Status)
	assert.Contains(g.t, checks["quorum"].Cause, "first does not answer on the tunnel")
	assert.Equal(g.t, "since quorum failed", checks["server"].Detail, "the API's silence is no second fault")

	g.second.Firewall(nftables.ChainHookInput, "wg0", unix.IPPROTO_TCP, 2380, netip.MustParseAddr(lab.TunnelAddress))
	assert.Contains(g.t, g.diagnose()["firewall"].Cause, "drops TCP 2380 that arrives on wg0")
}
