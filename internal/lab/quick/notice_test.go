package quick

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The paths at which IMDS gives its notices.
const (
	spotPath      = "spot/instance-action"
	lifecyclePath = "autoscaling/target-lifecycle-state"
)

func TestAStopNoticeDrainsAndTheNodeIsUncordonedWhenItReturns(t *testing.T) {
	s := newSite(t)
	m := s.await(s.launch(1))
	addPod(s.Cluster, m.name, "web", nil)
	addPod(s.Cluster, m.name, "database", budgeted)
	addPod(s.Cluster, "vps", "elsewhere", nil)

	m.imds.Set("events/recommendations/rebalance", `{"noticeTime": "2026-01-01T00:00:00Z"}`)
	asked := m.imds.Asked(spotPath)
	lab.Eventually(t, "it has seen the recommendation", func() bool { return m.imds.Asked(spotPath) > asked+1 })
	assert.False(t, s.Node(m.name).Spec.Unschedulable, "a rebalance drains only on request")

	notice := func(in time.Duration) {
		m.imds.Set(spotPath, `{"action": "stop", "time": "`+time.Now().Add(in).UTC().Format(time.RFC3339)+`"}`)
	}
	notice(2 * time.Minute)
	m.run.Await("stop: cordoned; pods held by a disruption budget: 1")
	assert.True(t, s.Node(m.name).Spec.Unschedulable)
	assert.Equal(t, []string{"database", "elsewhere"}, pods(s.Cluster))

	notice(-time.Second)
	lab.Eventually(t, "the notice has run out, and the budget with it", func() bool {
		return len(pods(s.Cluster)) == 1
	})
	assert.Equal(t, report.Ready, s.Leases()[m.name].State, "a stop is not leaving")

	plugIn := m.powerOff()
	plugIn()
	m.imds.Unset(spotPath)
	m.run = runAgent(m.Host)
	lab.Eventually(t, "it is uncordoned", func() bool { return !s.Node(m.name).Spec.Unschedulable })
	assert.Empty(t, s.Leases()[m.name].Notice)
}

func TestARebalanceDrainsOnRequestAndTheOperatorsCordonStays(t *testing.T) {
	const path = "events/recommendations/rebalance"
	s := newSite(t)
	m := s.await(s.launch(1, "--drain-on-rebalance", "--drain-timeout=0s"))
	addPod(s.Cluster, m.name, "web", nil)
	addPod(s.Cluster, m.name, "database", budgeted)
	s.Expect(http.StatusOK, http.MethodPatch, "/api/v1/nodes/"+m.name,
		standin.Patch{"spec": standin.Patch{"unschedulable": true}})

	m.imds.Set(path, `{"noticeTime": "2026-01-01T00:00:00Z"}`)
	m.run.Await("rebalance: cordoned; pods held by a disruption budget: 1")
	assert.Equal(t, []string{"database"}, pods(s.Cluster))

	m.imds.Unset(path)
	s.Service.Await("kind=lifted")
	assert.True(t, s.Node(m.name).Spec.Unschedulable)

	m.imds.Set(lifecyclePath, "Terminated")
	lab.Eventually(t, "a scale-in drains it, and budgets hold for drain-timeout only", func() bool {
		return len(pods(s.Cluster)) == 0
	})
	assert.Equal(t, report.Leaving, s.Leases()[m.name].State)
}

func TestAStaticNodeDrainsItself(t *testing.T) {
	w := newWorker(t)
	mock := imdsmock.New(instanceID)
	w.PlayEC2(mock)
	run := w.joined()
	w.StartK3s()
	addPod(w.cluster, instanceID, "web", nil)

	mock.Set(spotPath, `{"action": "hibernate", "time": "`+time.Now().UTC().Format(time.RFC3339)+`"}`)
	lab.Eventually(t, "its pods are gone", func() bool { return len(pods(w.cluster)) == 0 })
	assert.True(t, w.cluster.Node(instanceID).Spec.Unschedulable)

	mock.Set("public-ipv4", "198.51.100.8").Unset(spotPath)
	run.Await("joining again: the notice is over")
	lab.Eventually(t, "it is uncordoned", func() bool { return !w.cluster.Node(instanceID).Spec.Unschedulable })
	assert.Contains(t, w.Read(lab.InstallEnv), "--node-external-ip=198.51.100.8 ")
}

func TestAnInstanceInAWarmPoolJoinsOnceItIsInService(t *testing.T) {
	s := newSite(t)
	host, mock := s.instance(instanceID, s.Must("wgjoin", "hub", "user-data"))
	mock.Set(lifecyclePath, "Warmed:Running").SetRole(s.STS.Assume(lab.Role, instanceID))
	run := runAgent(host)
	run.Await("in a warm pool (Warmed:Running)")
	asked := mock.Asked(lifecyclePath)
	lab.Eventually(t, "it has asked again", func() bool { return mock.Asked(lifecyclePath) > asked+1 })
	assert.Empty(t, s.Leases())
	assert.Empty(t, host.Files("/var/lib"))

	mock.Set("public-ipv4", "198.51.100.8").Set(lifecyclePath, "InService")
	run.Await(ready)
	assert.Contains(t, host.Read(lab.InstallEnv), "--node-external-ip=198.51.100.8 ")
}

func TestASpotNoticeThatComesDuringTheFirstAttemptIsActedOn(t *testing.T) {
	s := newSite(t)
	m := s.newInstance(instanceID, s.Must("wgjoin", "hub", "user-data"))
	m.imds.Set(spotPath, `{"action": "terminate"}`)
	m.Set(standin.StallsOnceRegistered)
	m.StartSystemd(func(string, []string) {})

	up := m.Start("wgjoin", "up")
	lab.Eventually(t, "its Node is cordoned", func() bool { return s.Node(m.name).Spec.Unschedulable })
	assert.Equal(t, protocol.Terminate, s.Leases()[m.name].Notice)
	assert.NotContains(t, up.Output(), "joined")
}
