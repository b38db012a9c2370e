//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// The steps share one server, whose Kubernetes is real and so outlives a restart. Each step leaves the server fit
// for the next.
func TestTheServerIsMendedAndItsWorkerFollowsANewCA(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	vps := newMachine(t, network, "vps", true)
	vps.Boot()
	hub, _ := vps.initHub()
	onTunnel := func() bool {
		overlay := vps.Link("flannel.1")
		tunnel := vps.Link("wg0")
		return overlay != nil && tunnel != nil && overlay.MTU == tunnel.MTU-50
	}
	upAndRunning := func(times int) {
		t.Helper()
		lab.Eventually(t, "the server's agent is up", func() bool {
			return onTunnel() && strings.Count(vps.journal(), "k3s agent is up and running") >= times
		})
		require.Len(t, vps.starts(), times)
	}
	upAndRunning(1)

	// k3s reads its quirks as it starts, so these hold from its next start on.
	vps.Set(standin.PanicsWithoutOverlay)
	vps.Set(standin.ExitsWithoutNode)
	vps.DeleteLink("wg0")
	upAndRunning(2)

	vps.initHub("--wg-mtu=1380", "--yes")
	upAndRunning(3)
	assert.NotContains(t, vps.journal(), standin.OverlayPanic)

	vps.Must("sed", "-i", "/kubelet-arg/d; /provider-id/d", ownK3sConfig)
	vps.Must("wgjoin", "provider-id", "repair", "--provider-id=aws:///external/other", "--yes", "--timeout=80s")
	assert.Contains(t, vps.journal(), "the Node is being deleted")
	assert.Equal(t, "aws:///external/other", hub.Node("vps").Spec.ProviderID)

	// Only the server's CA is new, so the worker's certificate, its Node and its pods can stay.
	worker, _, _ := invited(t, network, hub, "worker")
	uid := hub.Node("worker").Metadata.UID
	vps.Must("sh", "-ec", "rm /var/lib/rancher/k3s/server/tls/server-ca.*; systemctl restart k3s")
	hub.Cluster = lab.Administer(&vps.Host)
	lab.Eventually(t, "the worker has restarted k3s", func() bool { return len(worker.starts()) == 2 })
	worker.awaitHealthy()
	assert.Contains(t, worker.journal(), "stop k3s, whose pods run on, since the server has a new CA")
	assert.Equal(t, uid, hub.Node("worker").Metadata.UID)
}
