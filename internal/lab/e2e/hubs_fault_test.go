//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// What is promised when one hub of three loses power.
const (
	relayLimit = 15 * time.Second
	joinLimit  = 30 * time.Second
)

// failover is what that has cost.
type failover struct {
	relayed, direct outage
	// join runs from the power cut until `wgjoin up` has ended on a new worker.
	join time.Duration
}

// cutPower turns a hub off, and at that moment pastes that hub's own line on a new worker.
func (c *hubCluster) cutPower(victim *hubServer) failover {
	var f failover
	relay, _ := c.awaitAgreement(c.servers)
	c.awaitPaths(relay)
	c.newcomers++
	newcomer := newMachine(c.t, c.network, fmt.Sprint("new", c.newcomers), false)
	newcomer.Boot()
	line := victim.Must("wgjoin", "hub", "invite", "--ephemeral")
	relayed := c.relayed.startProbe(c.target)
	direct := c.direct.startProbe(c.target)

	began := time.Now()
	victim.PowerOff()
	c.hub = c.others(victim)[0].hub
	newcomer.Must("sh", "-ec", asRoot+line)
	f.join = time.Since(began)
	assert.True(c.t, c.hub.Node(newcomer.Name).Ready())
	newcomer.PowerOff()

	c.awaitAgreement(c.others(victim))
	c.awaitHeartbeats(began.Add(time.Second))
	f.relayed = relayed.stop()
	f.direct = direct.stop()
	c.assertWorkersStayed()
	return f
}

func (c *hubCluster) assertOutlives(victim *hubServer) {
	f := c.cutPower(victim)
	c.t.Logf("  without %s: relayed traffic %s; direct traffic %s; a new worker joined after %s",
		victim.Name, f.relayed, f.direct, f.join.Round(10*time.Millisecond))
	assert.LessOrEqual(c.t, f.relayed.longest, relayLimit)
	assert.Zero(c.t, f.direct.lost)
	assert.LessOrEqual(c.t, f.join, joinLimit)
}

func (c *hubCluster) loseRelay() {
	relay, _ := c.awaitAgreement(c.servers)
	c.awaitAutoscaler(relay)
	c.assertOutlives(relay)
	c.awaitAutoscaler(c.others(relay)...)
	relayed := c.relayed.startProbe(c.target)
	direct := c.direct.startProbe(c.target)
	relay.Boot()
	relay, _ = c.awaitAgreement(c.servers)
	c.awaitPaths(relay)
	c.assertTrafficHeld("as it comes back", relayed, direct)
	c.assertWorkersStayed()
}

func (c *hubCluster) assertTrafficHeld(when string, relayed, direct *probe) {
	c.t.Helper()
	viaHub := relayed.stop()
	bypassing := direct.stop()
	c.t.Logf("  %s: relayed traffic %s; direct traffic %s", when, viaHub, bypassing)
	assert.LessOrEqual(c.t, viaHub.longest, relayLimit)
	assert.Zero(c.t, bypassing.lost)
}

// isolateRelay leaves the workers their way to all three hubs.
func (c *hubCluster) isolateRelay() {
	alone, _ := c.awaitAgreement(c.servers)
	majority := c.others(alone)
	refused := c.callers("refused", 1, alone)
	admitted := c.callers("admitted", 2, majority...)
	relayed := c.relayed.startProbe(c.target)
	direct := c.direct.startProbe(c.target)
	began := time.Now()
	heal := alone.CutOff(addressesOf(majority)...)
	c.hub = majority[0].hub

	// The first request finds a hub that does not know yet.
	_, err := refused[0].Ask()
	require.Error(c.t, err)
	lab.Eventually(c.t, alone.Name+" knows that it has no quorum", func() bool {
		status := alone.status()
		return len(status.Hubs) == 3 && !status.HasQuorum()
	})
	_, err = refused[0].Ask()
	assert.True(c.t, fault.Has(err, protocol.NoQuorum), "%v", err)
	c.awaitAgreement(majority)
	c.awaitHeartbeats(began.Add(time.Second))
	given := enrolAll(c.t, admitted)
	for _, m := range c.workers {
		assert.Contains(c.t, alone.hub.Leases(), m.Name)
	}

	// It must not give out what the others have given meanwhile, also in its first moments back.
	heal()
	lab.Eventually(c.t, alone.Name+" enrols again", func() bool {
		_, err := refused[0].Ask()
		return err == nil
	})
	maps.Copy(given, enrolAll(c.t, append(refused, admitted...)))
	c.awaitRecorded(given)
	relay, _ := c.awaitAgreement(c.servers)
	c.awaitPaths(relay)
	c.assertTrafficHeld("throughout", relayed, direct)
	c.assertWorkersStayed()
}

// reachOnlyOneHub leaves two machines only a hub that neither relays nor reaps. One is the worker with the direct path,
// since pod traffic has no other way to a worker that misses the relay. The other has a lease and no Node, so only that
// hub's word keeps it. A third, which says nothing after it has its lease, shows when the reaper has had its time.
func (c *hubCluster) reachOnlyOneHub() {
	relay, reaper := c.awaitAgreement(c.servers)
	left := c.others(relay, reaper)[0]
	waiting, process := startWorker(c.t, c.network, left.hub, "waiting")
	enrolled := left.hub.Leases()["waiting"].Enrolled
	relayed := c.relayed.startProbe(c.target)
	direct := c.direct.startProbe(c.target)
	lost := addressesOf(c.others(left))
	defer c.direct.host.CutOff(lost...)()
	waiting.CutOff(lost...)
	began := time.Now()

	c.awaitHeartbeats(began.Add(time.Second))
	enrolAll(c.t, c.callers("silent", 1, left))
	lab.Eventually(c.t, "the silent one is reaped", func() bool {
		time.Sleep(time.Second) // Asking is not cheap.
		return reaper.hub.Members(report.Gone)["silent-0"].Name != ""
	})
	assert.Equal(c.t, enrolled, reaper.hub.Leases()["waiting"].Enrolled)
	assert.NotContains(c.t, reaper.hub.Members(report.Gone), "waiting")
	c.assertTrafficHeld("throughout", relayed, direct)
	c.assertWorkersStayed()
	process.Stop(syscall.SIGKILL)
}

func (c *hubCluster) loseAll() {
	relay, _ := c.awaitAgreement(c.servers)
	c.awaitPaths(relay)
	var identities []string
	for _, m := range c.workers {
		identities = append(identities, c.identity(m))
	}
	for _, s := range c.servers {
		s.PowerOff()
	}
	began := time.Now()
	// Two must find each other without the one that they joined.
	first := c.servers[0]
	rest := c.servers[1:]
	for _, s := range rest {
		s.PowerOn()
	}
	for _, s := range rest {
		s.AwaitBoot()
	}
	first.Boot()
	relay, _ = c.awaitAgreement(c.servers)
	c.awaitPaths(relay)
	c.awaitHeartbeats(began)
	c.t.Logf("  all is back after %s", time.Since(began).Round(time.Second))
	for i, m := range c.workers {
		c.awaitReady(m.Name)
		m.awaitHealthy()
		assert.Equal(c.t, identities[i], c.identity(m))
		c.since[m.Name] = c.standing(m) // Nothing promises that it was Ready throughout.
	}
	for _, s := range c.servers {
		lab.Eventually(c.t, s.Name+" is Ready", func() bool { return c.hub.Node(s.Name).Ready() })
	}
}
