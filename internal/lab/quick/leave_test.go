package quick

import (
	"errors"
	"fmt"
	"io"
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
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	spotPath      = "spot/instance-action"
	lifecyclePath = "autoscaling/target-lifecycle-state"
	reapAfter     = 8 * time.Second
)

// newReapingSite has a hub and a cluster that give up on a node in seconds.
func newReapingSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	network := lab.NewNetwork(t)
	network.ServerFlags = []string{"--kube-controller-manager-arg=node-monitor-grace-period=4s"}
	return openSite(t, network, append(flags, "--reap-after="+reapAfter.String())...)
}

// member is a worker whose Node is Ready.
type member struct {
	*lab.Host
	name     string
	imds     *imdsmock.Mock
	run, k3s *lab.Process
}

func (s *site) await(m *member) *member {
	m.run.Await(ready)
	m.k3s = m.StartK3s()
	lab.Eventually(s.t, m.name+" is Ready", func() bool {
		return s.Node(m.name).Ready() && s.Node(m.name).Address("InternalIP") != ""
	})
	return m
}

func (s *site) launch(number int, flags ...string) *member {
	m := &member{name: fmt.Sprintf("i-%017x", number)}
	m.Host, m.imds = s.instance(m.name, s.Must("wgjoin", "hub", "user-data"))
	m.imds.SetRole(s.STS.Assume(lab.Role, m.name))
	m.run = runAgent(m.Host, flags...)
	return m
}

func (s *site) joinInvited(name string, flags ...string) *member {
	m := &member{name: name, Host: s.network.NewHost(s.t, name)}
	m.run = runInvited(m.Host, s.invite(flags...))
	return s.await(m)
}

// powerOff returns what gives the machine its network back.
func (m *member) powerOff() (plugIn func()) {
	plugIn = m.Partition() // Kernel WireGuard would go on without its processes.
	m.run.Stop(syscall.SIGKILL)
	m.k3s.Stop(syscall.SIGKILL)
	return plugIn
}

func addPod(c *lab.Cluster, node, name string, metadata standin.Patch) {
	all := standin.Patch{"name": name, "namespace": "default"}
	maps.Copy(all, metadata)
	c.Expect(http.StatusCreated, http.MethodPost, standin.Pods,
		standin.Patch{"metadata": all, "spec": standin.Patch{"nodeName": node}})
}

var budgeted = standin.Patch{"labels": standin.Patch{standin.BudgetLabel: "none"}}

func pods(c *lab.Cluster) (names []string) {
	for _, pod := range c.Expect(http.StatusOK, http.MethodGet, standin.Pods, nil).Items {
		names = append(names, pod.Metadata.Name)
	}
	return names
}

func (s *site) metrics() string {
	client := &http.Client{Transport: &http.Transport{DialContext: s.Dial, DisableKeepAlives: true}}
	response, err := client.Get("http://127.0.0.1:9852/metrics")
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return string(body)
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
	home, idle := s.joinInvited("home"), s.await(s.launch(9))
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

	// Its own downtime is nobody's silence, though here it takes the tunnel with it.
	s.Service.Stop(syscall.SIGKILL)
	unblock := group[0].BlockUDP()
	for down := time.Now(); time.Since(down) < reapAfter || s.Node(group[0].name).Ready(); {
		time.Sleep(100 * time.Millisecond)
	}
	unblock()
	s.StartService()
	late := s.outside.NewCaller(s.invite(), "late")
	granted(t, late)
	lab.Eventually(t, "the hub has watched for as long as it takes to reap", func() bool {
		return s.Members(report.Gone)["late"].Name != ""
	})

	assert.ElementsMatch(t, []string{group[0].name, idle.name, "home"}, slices.Collect(maps.Keys(s.Leases())))
	var nodes []string
	for _, node := range s.Expect(http.StatusOK, http.MethodGet, "/api/v1/nodes", nil).Items {
		nodes = append(nodes, node.Metadata.Name)
	}
	assert.ElementsMatch(t, []string{group[0].name, idle.name, "home", "static", "vps"}, nodes)
	assert.Len(t, s.Device("wg0").Peers, 3)
	assert.Zero(t, s.Tokens())
}

func TestMetricsCountWhatHappenedAndStayOnLoopback(t *testing.T) {
	s := newSite(t)
	s.await(s.launch(1))
	stranger := s.outside.NewCaller(s.invite("--ttl=1ns"), "stranger")
	_, err := stranger.Ask()
	require.Error(t, err)
	granted(t, s.outside.NewCaller(s.invite(), "old"))
	s.Must("wgjoin", "hub", "remove", "old")
	s.awaitRecorded(1)

	text := s.metrics()
	for _, sample := range []string{
		`nodes{state="ready"} 1`, `nodes{state="not-ready"} 0`,
		`pool_addresses{state="leased"} 1`, `pool_addresses{state="free"} 65532`,
		`joins_total{reason="role"} 1`, `joins_total{reason="invite"} 1`,
		`refusals_total{reason="bad-invite"} 1`, `removals_total{reason="operator"} 1`,
		`join_duration_seconds_bucket{le="900"} 1`, `join_duration_seconds_count 1`,
	} {
		assert.Contains(t, text, "\nwgjoin_hub_"+sample+"\n")
	}
	assert.Regexp(t, `\nwgjoin_hub_handshake_age_seconds\{node="i-0+1"\} \d+\n`, text)
	const exposition = `^((# HELP \w+ .+|# TYPE \w+ (gauge|counter|histogram)|\w+(\{\w+="[^"]+"\})? [\d.e+-]+)\n)+$`
	assert.Regexp(t, exposition, text)
	assert.False(t, s.outside.Reaches(lab.ServerAddress+":9852"))
}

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

	m.powerOff()()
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

func TestDownDrainsFirstAndTakesThatBackIfInterrupted(t *testing.T) {
	s := newSite(t)
	m := s.joinInvited("home")
	m.run.Stop(syscall.SIGTERM)
	addPod(s.Cluster, m.name, "web", nil)
	addPod(s.Cluster, m.name, "database", budgeted)
	down := m.Start("wgjoin", "down")
	down.Await("drain: pods held by a disruption budget: 1")
	assert.Equal(t, []string{"database"}, pods(s.Cluster))
	assert.Equal(t, 1, down.Stop(syscall.SIGINT))
	assert.False(t, s.Node("home").Spec.Unschedulable)
	assert.Empty(t, s.Leases()["home"].Notice)

	assert.Equal(t, 2, m.Run("wgjoin", "down", "--drain-timeout=soon").Wait())
	m.Must("wgjoin", "down", "--drain-timeout=1s")
	assert.Empty(t, pods(s.Cluster))
	assert.Empty(t, s.Leases())
	assert.Contains(t, s.Events()[0], "left with wgjoin down")
}

func TestDownCleansTheMachineWhenTheHubIsGone(t *testing.T) {
	s := newSite(t)
	m := s.joinInvited("home")
	m.powerOff()
	down := m.Run("wgjoin", "down")
	assert.Zero(t, down.Wait())
	assert.Contains(t, down.Output(), "the pods are not drained")
	assert.Contains(t, down.Output(), "wgjoin hub remove home")
	assert.Empty(t, m.Files("/var/lib/wgjoin", "/etc/wgjoin"))
	assert.Nil(t, m.Link("wg0"))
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

func TestAnInvitedNodeReturnsByItsKeyAfterAPartitionUnlessItWasRemoved(t *testing.T) {
	s := newReapingSite(t)
	back, removed := s.joinInvited("back", "--ephemeral"), s.joinInvited("removed", "--ephemeral")
	s.awaitRecorded(2)
	heal := []func(){back.Partition(), removed.Partition()}
	lab.Eventually(t, "both are reaped", func() bool { return len(s.Leases()) == 0 })
	assert.Contains(t, s.Run("wgjoin", "hub", "remove", "removed").Output(), "keep it out")
	heal[0]()
	heal[1]()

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

func TestWorkersFollowAHubWhoseNameMoves(t *testing.T) {
	const next = "203.0.113.8"
	s := newSite(t, "--public-address=vps.test")
	m := &member{name: "home", Host: s.network.NewHost(t, "home")}
	m.run = runInvited(m.Host, s.invite())
	m.run.Await("no answer from the hub at vps.test") // DNS comes late.
	m.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
	s.await(m)

	// The worker's NAT keeps the hub from calling out of its new address, as a security group does.
	link := &netlink.Device{LinkAttrs: *s.Link("eth0")}
	s.Do(func() error {
		old, err := netlink.ParseAddr(lab.ServerAddress + "/24")
		if err != nil {
			return err
		}
		return errors.Join(netlink.AddrDel(link, old), lab.SetUp("eth0", netip.MustParsePrefix(next+"/24")))
	})
	m.Write("/etc/hosts", next+" vps.test\n")
	m.run.Await("call the server at " + next + ":51820")
	lab.Eventually(t, "the tunnel works again", func() bool { return m.Reaches(lab.TunnelAddress + ":6443") })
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
