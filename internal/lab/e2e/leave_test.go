//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// managedHub makes a hub whose cluster has a real controller manager, which calls a Node not Ready after grace.
func managedHub(t *testing.T, grace string, flags ...string) (*lab.Network, *lab.Hub) {
	t.Parallel()
	network := lab.NewNetwork(t)
	vps := newMachine(t, network, "vps", true)
	vps.Bake("/etc/rancher/k3s/config.yaml",
		"disable-agent: true\nkube-controller-manager-arg: [node-monitor-grace-period="+grace+"]\n", 0o600)
	vps.Boot()
	return network, vps.initHubWithSTS(flags...)
}

// The worker has no kubelet. A kubelet would find no image and keep the pods Pending, and budgets do not protect
// Pending pods.
func TestASpotNoticeDrainsWithinBudgetsAndTheNodeGoesAfterPowerOff(t *testing.T) {
	const (
		id   = "i-0000000000000f001"
		pods = "/api/v1/namespaces/default/pods"
	)
	network, hub := managedHub(t, "50s")
	host := network.NewHost(t, "ec2")
	ec2 := instance{
		id:       id,
		publicIP: "198.51.100.1",
		userData: hub.Must("wgjoin", "hub", "user-data"),
		role:     hub.STS.Assume(lab.Role, id),
	}
	mock := startAWSMock(t, host, ec2, "1338")
	run := host.Start("wgjoin", "run", "--start-k3s=false", "--imds-endpoint", lab.IMDSEndpoint)
	run.Await("ready for k3s")
	k3s := host.StartK3s()

	const spec = `"terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]`
	annotationsOf := map[string]string{
		"web":      "",
		"database": "",
		"agent":    "",
		"mirror":   `"kubernetes.io/config.mirror": "x"`,
	}
	for name, annotations := range annotationsOf {
		pod := object(t,
			`{"metadata": {"name": %q, "labels": {"app": %[1]q}, "annotations": {%s}}, "spec": {"nodeName": %q, %s}}`,
			name, annotations, id, spec)
		lab.Eventually(t, "the service account is there", func() bool {
			_, status := hub.API.Call(http.MethodPost, pods, pod)
			return status == http.StatusCreated
		})
		hub.Expect(http.StatusOK, http.MethodPatch, pods+"/"+name+"/status",
			object(t, `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`))
	}

	const budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
	hub.Expect(http.StatusCreated, http.MethodPost, budget, object(t, `{
		"metadata": {"name": "database"},
		"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "database"}}}
	}`))
	lab.Eventually(t, "the Node is Ready and has no taint", func() bool {
		return hub.Node(id).Ready() && len(hub.Node(id).Spec.Taints) == 0
	})

	hub.Expect(http.StatusCreated, http.MethodPost, "/apis/apps/v1/namespaces/default/daemonsets", object(t, `{
		"metadata": {"name": "agent"},
		"spec": {
			"updateStrategy": {"type": "OnDelete"},
			"selector": {"matchLabels": {"app": "agent"}},
			"template": {"metadata": {"labels": {"app": "agent"}}, "spec": {%s}}
		}
	}`, spec))
	lab.Eventually(t, "the DaemonSet has adopted its pod", func() bool {
		return len(hub.Expect(http.StatusOK, http.MethodGet, pods+"/agent", nil).Metadata.Owners) > 0
	})
	remaining := func() []string {
		var names []string
		for _, pod := range hub.Expect(http.StatusOK, http.MethodGet, pods, nil).Items {
			names = append(names, pod.Metadata.Name)
		}
		return names
	}
	require.False(t, hub.Node(id).Spec.Unschedulable)

	mock.Stop(syscall.SIGKILL)
	startAWSMock(t, host, ec2, "1338", "--mock-delay-sec=0")
	run.Await("terminate: cordoned; pods held by a disruption budget: 1; shutting down: 0")
	assert.True(t, hub.Node(id).Spec.Unschedulable)
	assert.Equal(t, []string{"agent", "database", "mirror"}, remaining())

	hub.Expect(http.StatusOK, http.MethodPatch, budget+"/database", object(t, `{"spec": {"minAvailable": 0}}`))
	lab.Eventually(t, "the budget lets its pod go", func() bool {
		return slices.Equal(remaining(), []string{"agent", "mirror"})
	})
	assert.Equal(t, report.Leaving, hub.Leases()[id].State)

	host.Partition()
	run.Stop(syscall.SIGKILL)
	k3s.Stop(syscall.SIGKILL)
	lab.Eventually(t, "its lease is gone", func() bool { return len(hub.Leases()) == 0 })
	assert.Empty(t, hub.Node(id).Metadata.UID)
	assert.Empty(t, hub.Device("wg0").Peers)
	assert.Zero(t, hub.Tokens())
	assert.Equal(t, []string{id + " at 10.207.0.2: silent for 35s after its notice (terminate)"}, hub.Events())
}

func TestAReapedWorkerReturnsAfterItsAddressWasReusedAndADeletedNodeComesBack(t *testing.T) {
	const (
		first  = "i-0000000000000f002"
		second = "i-0000000000000f003"
	)
	network, hub := managedHub(t, "15s", "--reap-after=10s", "--network=10.207.0.0/29")
	userData := hub.Must("wgjoin", "hub", "user-data")
	outside := network.NewHost(t, "outside")
	launch := func(id string) *machine {
		m := newMachine(t, network, "ip-172-31-4-4", false)
		m.playEC2(instance{id: id, userData: userData, role: hub.STS.Assume(lab.Role, id)})
		m.bakeService()
		m.Boot()
		m.awaitJoined()
		return m
	}

	old := launch(first)
	before := hub.Node(first)
	old.Shutdown()
	// These leases use up the addresses that were never leased, and expire later.
	for i := range 4 {
		lab.Eventually(t, "the stopped instance is reaped", func() bool {
			return hub.Members(report.Gone)[first].Name != ""
		})
		_, err := outside.NewCaller(lab.Ask[report.HubAccess](hub, "invite"), fmt.Sprint("n", i)).Ask()
		require.NoError(t, err)
	}
	next := launch(second)
	require.Equal(t, before.Address("InternalIP"), hub.Node(second).Address("InternalIP"))

	old.Boot()
	old.awaitJoined()
	assert.Contains(t, old.Console(), "since its Node is new")
	assert.NotEqual(t, before.Address("InternalIP"), hub.Node(first).Address("InternalIP"))
	assert.Len(t, old.starts(), 2, "k3s never started with the old address")
	assert.Len(t, hub.Members(report.Ready), 2)

	// The lab's k3s makes cni0 only if it has a pod range as it starts.
	gateway := func(id string) string { return strings.Replace(hub.Node(id).Spec.PodCIDR, ".0/", ".1/", 1) }
	next.Must("sh", "-c", "ip link add cni0 type bridge; ip address replace "+gateway(second)+" dev cni0")
	uid := hub.Node(second).Metadata.UID
	stale := gateway(second)

	hub.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/"+second, nil)
	lab.Eventually(t, "the Node is back", func() bool { return strings.Count(next.Console(), "]: joined: ") == 2 })
	assert.NotEqual(t, uid, hub.Node(second).Metadata.UID)
	assert.NotContains(t, next.Must("ip", "address"), stale)
	lab.Eventually(t, "both are Ready, and the token is gone", func() bool {
		return len(hub.Members(report.Ready)) == 2 && hub.Tokens() == 0
	})
	for _, m := range []*machine{old, next} {
		assert.True(t, m.Diagnose("wgjoin", "doctor").Healthy)
	}

	// As when k3s registers again by itself, and its Node gets another range.
	old.Must("sh", "-c", "ip link del cni0; ip link add cni0 type bridge; ip address add 10.42.99.1/24 dev cni0")
	lab.Eventually(t, "it has joined again", func() bool { return strings.Count(old.Console(), "]: joined: ") == 2 })
	assert.NotContains(t, old.Must("ip", "address"), "10.42.99.1")
}
