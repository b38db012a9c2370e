//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// hubCluster is a podCluster that grows to several hubs. The third server runs no pods, and no scheduler.
// The podCluster's hub is always one that is on.
type hubCluster struct {
	*podCluster
	servers []*hubServer
	// workers are those that must stay Ready, and since has what each was like as it became so.
	workers []*machine
	since   map[string]string
	// The target's pod answers the two others: direct has a path of its own to it, and relayed has none.
	target, direct, relayed echoPod
	newcomers               int
}

type hubServer struct {
	*machine
	hub *lab.Hub
}

func (s *hubServer) endpoint() string { return s.Address().String() + ":51820" }

func reaps(h report.RosterHub) bool   { return h.Reaps }
func relays(h report.RosterHub) bool  { return h.Relays }
func inTouch(h report.RosterHub) bool { return h.InTouch }

// status takes no notice of the exit code, which says whether all is well.
func (s *hubServer) status() report.HubStatus {
	var status report.HubStatus
	_ = json.Unmarshal([]byte(s.Run("wgjoin", "hub", "status", "-o", "json").Stdout()), &status)
	return status
}

func hubsThat(s report.HubStatus, that func(report.RosterHub) bool) []string {
	var names []string
	for _, h := range s.Hubs {
		if that(h) {
			names = append(names, h.Name)
		}
	}
	slices.Sort(names)
	return names
}

func newHubCluster(t testing.TB, hubFlags ...string) *hubCluster {
	c := newPodCluster(t, today(), hubFlags...)
	return &hubCluster{podCluster: c, servers: []*hubServer{{c.vps, c.hub}}, since: map[string]string{}}
}

// addServer pastes the newest hub's line on another VPS, and returns what that printed.
func (c *hubCluster) addServer() string {
	number := len(c.servers) + 1
	address := map[int]string{2: "198.51.100.7", 3: "192.0.2.7"}[number]
	m := newMachine(c.t, c.network.AnotherVPS(c.t, address), fmt.Sprint("vps", number), true)
	m.Bake(lab.K3sConfig, c.vps.Read(lab.K3sConfig), 0o600)
	if number == 2 {
		m.RunPods()
	}
	m.Boot()
	line := c.servers[number-2].Must("wgjoin", "hub", "invite", "--server")
	p := m.Run("sh", "-ec", asRoot+strings.Replace(line, "ADDRESS", address, 1)+" --yes")
	require.Zero(c.t, p.Wait(), p.Output())
	c.servers = append(c.servers, &hubServer{m, &lab.Hub{Cluster: lab.Administer(&m.Host)}})
	return p.Output()
}

func (c *hubCluster) others(than ...*hubServer) []*hubServer {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *hubServer) bool { return slices.Contains(than, s) })
}

func namesOf(servers []*hubServer) []string {
	var names []string
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return names
}

func addressesOf(servers []*hubServer) []netip.Addr {
	var addresses []netip.Addr
	for _, s := range servers {
		addresses = append(addresses, s.Address())
	}
	return addresses
}

// awaitAgreement waits until each of these hubs has a quorum, is in touch with just these, and names the same one
// of them to relay and the same one to reap.
func (c *hubCluster) awaitAgreement(servers []*hubServer) (relay, reaper *hubServer) {
	c.t.Helper()
	names := namesOf(servers)
	lab.Eventually(c.t, fmt.Sprint(names, " agree"), func() bool {
		var roles []string
		for i, s := range servers {
			status := s.status()
			own := slices.Concat(hubsThat(status, relays), []string{"and"}, hubsThat(status, reaps))
			hasOneOfEach := len(own) == 3 && slices.Contains(names, own[0]) && slices.Contains(names, own[2])
			if !status.HasQuorum() || !slices.Equal(hubsThat(status, inTouch), names) || !hasOneOfEach ||
				i > 0 && !slices.Equal(own, roles) {
				time.Sleep(time.Second) // Asking is not cheap.
				return false
			}
			roles = own
		}
		relay = servers[slices.Index(names, roles[0])]
		reaper = servers[slices.Index(names, roles[2])]
		return true
	})
	return relay, reaper
}

// invitation is for any number of ephemeral workers, and leads to the hub at.
func invitation(from, at *hubServer) report.HubAccess {
	access := lab.Ask[report.HubAccess](from.hub, "invite", "--ephemeral", "--uses=0")
	access.Hub = at.endpoint()
	return access
}

// addWorker joins a machine that has the program wgjoin, and gives it a pod that answers UDP.
func (c *hubCluster) addWorker(wgjoin, name string, access report.HubAccess, flags ...string) echoPod {
	m := newMachine(c.t, c.network, name, false)
	run(c.t, ".", "install", wgjoin, m.Disk(wgjoinPath))
	run(c.t, ".", "install", lab.Program("udpecho"), m.Disk("/udpecho"))
	m.RunPods()
	m.Boot()
	m.Write("/root/invite", access.Invite)
	m.Must(append([]string{
		"wgjoin", "up", "--hub", access.Hub, "--hub-fingerprint", access.Fingerprints(), "--invite-file=/root/invite",
	}, flags...)...)
	// A pod that came before flannel would cost the kubelet's 10 s wait.
	lab.Eventually(c.t, name+" has flannel", func() bool { return m.Read("/run/flannel/subnet.env") != "" })
	pod := object(c.t, targetPod, name, lab.PodImage, echoPort)
	pod["metadata"] = object(c.t, `{"name": %[1]q, "labels": {"app": %[1]q}}`, name)
	lab.Eventually(c.t, "the pod of "+name+" is accepted", func() bool { // Its service account may be yet to come.
		_, status := c.hub.API.Call(http.MethodPost, "/api/v1/namespaces/default/pods", pod)
		return status == http.StatusCreated
	})
	return echoPod{Pod: c.awaitRunning(name, name), host: m}
}

// keep adds a worker to those that must stay Ready.
func (c *hubCluster) keep(pod echoPod) echoPod {
	c.awaitReady(pod.host.Name)
	c.workers = append(c.workers, pod.host)
	c.since[pod.host.Name] = c.standing(pod.host)
	return pod
}

// standing is a worker's identity, its run of k3s, and the time at which it last turned Ready.
func (c *hubCluster) standing(m *machine) string {
	var node struct {
		Status struct {
			Conditions []struct{ Type, Status, LastTransitionTime string }
		}
	}
	c.hub.Get("/api/v1/nodes/"+m.Name, &node)
	standing := c.identity(m) + " " + m.invocation("k3s-agent")
	for _, condition := range node.Status.Conditions {
		if condition.Type == "Ready" {
			standing += fmt.Sprint(" ", condition)
		}
	}
	return standing
}

// awaitHeartbeats waits until each worker's kubelet has renewed its lease after a moment.
func (c *hubCluster) awaitHeartbeats(after time.Time) {
	c.t.Helper()
	for _, m := range c.workers {
		lab.Eventually(c.t, "the kubelet of "+m.Name+" is heard", func() bool {
			lease, _ := c.hub.API.Call(http.MethodGet,
				"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+m.Name, nil)
			return lease.Spec.Renewed.After(after)
		})
	}
}

// assertWorkersStayed checks that none has turned NotReady, restarted k3s or joined anew, even for a moment.
func (c *hubCluster) assertWorkersStayed() {
	c.t.Helper()
	for _, m := range c.workers {
		now := c.standing(m)
		assert.Equal(c.t, c.since[m.Name], now, "%s has stayed Ready", m.Name)
		c.since[m.Name] = now
	}
}

// addCallers joins the two workers whose pods call the target's, each at another hub than the one that invited it.
func (c *hubCluster) addCallers() {
	c.direct = c.keep(c.addWorker(today(), "near", invitation(c.servers[0], c.servers[2])))
	c.relayed = c.keep(c.addWorker(today(), "far", invitation(c.servers[2], c.servers[0]), "--direct-paths=false"))
}

// awaitPaths waits until the relayed pod's traffic crosses the relay, and the direct pod's crosses no hub.
func (c *hubCluster) awaitPaths(relay *hubServer) {
	c.t.Helper()
	crosses := func(from echoPod, servers ...*hubServer) (works, crossed bool) {
		count := func() uint64 {
			var bytes uint64
			for _, s := range servers {
				bytes += s.hub.Relayed()
			}
			return bytes
		}
		before := count()
		return from.echoesUDP(c.target.address(), 1000), count() >= before+1000
	}
	lab.Eventually(c.t, "pod traffic crosses "+relay.Name, func() bool {
		works, crossed := crosses(c.relayed, relay)
		return works && crossed
	})
	lab.Eventually(c.t, "pod traffic goes direct", func() bool {
		works, crossed := crosses(c.direct, c.servers...)
		return works && !crossed
	})
}
