//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// releasedBinary returns the wgjoin that released.sh has built from the repository's history.
func releasedBinary(t testing.TB) string {
	path := lab.Part(t, "released/wgjoin")
	require.NotEqual(t, run(t, ".", today(), "version"), run(t, ".", path, "version"))
	return path
}

func TestCompatibilityOfAReleasedWorkerWithTodaysHub(t *testing.T) {
	t.Parallel()
	c := newPodCluster(t, today())
	joinAndLeave(c, releasedBinary(t))

	// A released worker still joins after a rotation: by user data from before, and by an invite from after.
	before := c.bakeWorker(releasedBinary(t), "i-0000000000000c004")
	c.vps.Must("wgjoin", "hub", "rotate-keys", "--yes")
	before.Boot()
	c.invite(releasedBinary(t), "after")
	before.awaitJoined()
}

func TestCompatibilityOfTodaysWorkerWithAReleasedHub(t *testing.T) {
	t.Parallel()
	joinAndLeave(newPodCluster(t, releasedBinary(t)), today())
}

// joinAndLeave takes workers that run the program wgjoin through both ways in, and both ways out.
func joinAndLeave(c *podCluster, wgjoin string) {
	t := c.t
	ec2 := c.bakeWorker(wgjoin, "i-0000000000000c001")
	home := c.invite(wgjoin, "home")
	c.deploy("app", ec2.id)
	ec2.Boot()
	ec2.awaitJoined()
	c.awaitRunning("app", ec2.id)
	c.awaitReady(ec2.id, "home")
	for _, m := range []*machine{ec2.machine, home} {
		m.assertRuns("wgjoin", wgjoin)
		m.awaitHealthy()
	}

	// A worker drains itself if the hub does not understand it, so the hub's own record is the proof.
	ec2.giveSpotNotice()
	c.awaitPending("app")
	assert.Equal(t, report.Leaving, c.hub.Leases()[ec2.id].State)

	home.Must("wgjoin", "down")
	assert.Contains(t, c.hub.Members(report.Gone), "home")
	assert.Empty(t, c.hub.Node("home").Metadata.UID)
}

// The steps are those of docs/operations.md.
func TestCompatibilityOfAnUpgradeInPlaceWhichRestartsNoK3s(t *testing.T) {
	t.Parallel()
	old := releasedBinary(t)
	c := newPodCluster(t, old)
	ec2 := c.bakeWorker(old, "i-0000000000000c002")
	home := c.invite(old, "home")
	workers := []*machine{ec2.machine, home}
	c.deploy("on-ec2", ec2.id)
	c.deploy("on-home", "home")
	ec2.Boot()
	ec2.awaitJoined()
	onEC2 := echoPod{Pod: c.awaitRunning("on-ec2", ec2.id), host: ec2.machine}
	onHome := echoPod{Pod: c.awaitRunning("on-home", "home"), host: home}
	conn := onHome.connect(onEC2, onEC2.address())
	c.awaitReady(ec2.id, "home")
	late := c.bakeWorker(old, "i-0000000000000c003") // Its image and user data are from before the upgrade.

	k3s := func() []string {
		return []string{c.vps.invocation("k3s"), ec2.invocation("k3s-agent"), home.invocation("k3s-agent")}
	}
	identities := func() []string {
		return []string{c.hub.Node("vps").Metadata.UID, c.identity(ec2.machine), c.identity(home)}
	}
	k3sBefore := k3s()
	identitiesBefore := identities()
	upgrade := func(m *machine, unit string, command ...string) {
		m.assertRuns(unit, old)
		run(t, ".", "install", today(), m.Disk("/root/wgjoin"))
		m.Must("install", "/root/wgjoin", "/usr/local/bin")
		m.Must(command...)
		m.assertRuns(unit, today())
		conn.exchange()
		for _, worker := range workers {
			worker.awaitHealthy()
		}
		require.Equal(t, k3sBefore, k3s(), "after the upgrade of %s", m.Name)
		require.Equal(t, identitiesBefore, identities(), "after the upgrade of %s", m.Name)
	}
	upgrade(c.vps, "wgjoin-hub", "wgjoin", "hub", "init")
	for _, worker := range workers {
		upgrade(worker, "wgjoin", "wgjoin", "up")
	}
	late.Boot()
	c.awaitReady(ec2.id, "home", late.id)
	home.AwaitDirect(ec2.id)
	conn.exchange()
	home.AwaitDirect(late.id)
	late.PowerOff()

	// What the release has stored must also serve once k3s and the machines start anew.
	c.vps.Must("systemctl", "restart", "k3s")
	for _, worker := range workers {
		worker.PowerOff()
		worker.Boot()
	}
	for _, worker := range workers {
		worker.awaitJoined()
		worker.awaitHealthy()
	}
	assert.Equal(t, identitiesBefore, identities())
}

// invite boots a machine that has the program wgjoin, and pastes the hub's line on it.
func (c *podCluster) invite(wgjoin, name string) *machine {
	m := newMachine(c.t, c.network, name, false)
	run(c.t, ".", "install", wgjoin, m.Disk(wgjoinPath))
	m.RunPods()
	m.Boot()
	m.Must("sh", "-ec", asRoot+c.hub.Must("wgjoin", "hub", "invite"))
	return m
}

// awaitReady waits until the hub counts these nodes as Ready.
func (c *podCluster) awaitReady(names ...string) {
	c.t.Helper()
	for _, name := range names {
		lab.Eventually(c.t, "the hub counts "+name+" as Ready", func() bool {
			return c.hub.Members(report.Ready)[name].Name != ""
		})
	}
}

// identity holds all that would change if a worker joined anew: its Node, its lease and its key.
func (c *podCluster) identity(m *machine) string {
	c.t.Helper()
	uid := c.hub.Node(m.Name).Metadata.UID
	lease := c.hub.Leases()[m.Name]
	key := m.Device("wg0").PublicKey
	require.NotZero(c.t, uid, m.Name)
	require.NotZero(c.t, lease.Enrolled, m.Name)
	require.NotZero(c.t, key, m.Name)
	return fmt.Sprint(m.Name, " ", uid, " ", lease.Address, lease.Enrolled.UTC(), lease.Role, lease.Invite, key)
}

// assertRuns checks that a unit's process is this very program.
func (m *machine) assertRuns(unit, program string) {
	m.t.Helper()
	running := m.Must("sha256sum", "/proc/"+m.Property(unit, "MainPID")+"/exe")
	wanted := run(m.t, ".", "sha256sum", program)
	assert.Equal(m.t, strings.Fields(wanted)[0], strings.Fields(running)[0], "%s on %s runs %s", unit, m.Name, program)
}

func (m *machine) awaitHealthy() {
	m.t.Helper()
	lab.Eventually(m.t, m.Name+" is healthy", func() bool { return m.Run("wgjoin", "status").Wait() == 0 })
}
