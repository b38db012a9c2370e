package quick

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

const reapAfter = 8 * time.Second

// newReapingSite has a hub and a cluster that give up on a node in seconds.
func newReapingSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	network := lab.NewNetwork(t)
	network.ServerFlags = []string{"--kube-controller-manager-arg=node-monitor-grace-period=4s"}
	return openSite(t, network, append(flags, "--reap-after="+reapAfter.String())...)
}

func TestOnlyTheEphemeralNodesThatLostPowerAreReaped(t *testing.T) {
	s := newReapingSite(t)
	var group []*member
	for i := range 5 {
		group = append(group, s.launch(i))
	}
	for _, m := range group {
		s.await(m)
	}
	home := s.joinInvited("home")
	idle := s.await(s.launch(9))
	s.Expect(http.StatusCreated, http.MethodPost, "/api/v1/nodes",
		standin.Patch{"metadata": standin.Patch{"name": "static"}})
	granted(t, s.outside.NewCaller(s.invite(), "never"))
	s.awaitRecorded(7)

	idle.k3s.Stop(syscall.SIGKILL) // not Ready, and not silent
	for _, m := range append(group[1:], home) {
		m.powerOff()
	}
	lab.Eventually(t, "four are reaped, and a lease has expired", func() bool {
		return len(s.Members(report.Gone)) >= 5
	})

	gone := s.Members(report.Gone)
	for _, m := range group[1:] {
		assert.Contains(t, gone[m.name].Error, "reaped")
		assert.Contains(t, s.Service.Output(), "msg=removed node="+m.name)
		assert.Contains(t, strings.Join(s.Events(), "\n"), m.name+" at "+gone[m.name].Address.String()+": reaped")
	}
	assert.Contains(t, gone["never"].Error, "never became a Node")

	// The hub's own downtime does not count as a worker's silence, even if the tunnel is down meanwhile.
	s.Service.Stop(syscall.SIGKILL)
	unblock := group[0].BlockUDP()
	down := time.Now()
	for time.Since(down) < reapAfter || s.Node(group[0].name).Ready() {
		time.Sleep(100 * time.Millisecond)
	}
	unblock()
	s.StartService()
	// This lease never becomes a Node, so its expiry shows that the reaper has had its time.
	granted(t, s.outside.NewCaller(s.invite(), "late"))
	lab.Eventually(t, "the hub has watched for as long as it takes to reap", func() bool {
		return s.Members(report.Gone)["late"].Name != ""
	})

	assert.ElementsMatch(t, []string{group[0].name, idle.name, "home"}, slices.Collect(maps.Keys(s.Leases())))
	nodes := namesAt(s.Cluster, "/api/v1/nodes")
	assert.ElementsMatch(t, []string{group[0].name, idle.name, "home", "static", "vps"}, nodes)
	assert.Len(t, s.Device("wg0").Peers, 3)
	assert.Zero(t, s.Tokens())
}

func TestAnInvitedNodeReturnsByItsKeyAfterAPartitionUnlessItWasRemoved(t *testing.T) {
	s := newReapingSite(t)
	back := s.joinInvited("back", "--ephemeral")
	removed := s.joinInvited("removed", "--ephemeral")
	s.awaitRecorded(2)

	healBack := back.Partition()
	healRemoved := removed.Partition()
	lab.Eventually(t, "both are reaped", func() bool { return len(s.Leases()) == 0 })
	assert.Contains(t, s.Run("wgjoin", "hub", "remove", "removed").Output(), "keep it out")
	healBack()
	healRemoved()

	back.run.Await("joining again: nothing comes through the tunnel")
	back.run.Await("the Node is gone; stop k3s")
	lab.Eventually(t, "its env has the new address", func() bool {
		return strings.Contains(back.Read(lab.InstallEnv), "--node-ip=10.207.0.4 ")
	})
	back.k3s.Stop(syscall.SIGKILL)
	s.await(back)
	removed.run.Await("this machine was removed from the cluster")
	assert.Equal(t, []string{"back"}, slices.Collect(maps.Keys(s.Leases())))
	assert.Contains(t, s.metrics(), `joins_total{reason="return"} 1`)
}

func TestALostUplinkReapsNobodyAndAScaleToZeroIsReaped(t *testing.T) {
	const beacon = "198.51.100.77"
	s := newReapingSite(t, "--uplink-probe="+beacon+":443")
	s.network.SilenceNAT(t)
	s.outside.Announce(netip.MustParseAddr(beacon))
	s.outside.Serve(":443", http.NotFoundHandler())
	workers := []*member{s.await(s.launch(1)), s.await(s.launch(2))}
	s.awaitRecorded(2)

	// A neighbour that still reaches the hub over its LAN is no proof that the hub has an uplink.
	neighbour := s.network.NewHost(t, "neighbour")
	access := s.invite()
	s.Wire(neighbour, "lan0", "192.168.7.1/24", "192.168.7.2/24")
	access.Hub = "192.168.7.1:51820"

	mend := s.CutUplink()
	s.Service.Await("the hub may have no uplink")
	granted(t, neighbour.NewCaller(access, "never"))
	lab.Eventually(t, "the hub has watched for as long as it takes to reap", func() bool {
		require.True(t, neighbour.Reaches(access.Hub))
		return s.Members(report.Gone)["never"].Name != ""
	})

	mend()
	lab.Eventually(t, "both are Ready again", func() bool { return len(s.Members(report.Ready)) == 2 })
	require.Len(t, s.Members(report.Gone), 1)

	for _, m := range workers {
		m.powerOff()
	}
	lab.Eventually(t, "both are reaped", func() bool { return len(s.Leases()) == 0 })
}
