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

// worker is a machine with what an operator would bring for a static join.
type worker struct {
	*machine
	cluster *lab.Cluster
	peer    lab.Peer
	token   string
}

// newWorker makes a worker of the shared server, and does not boot it. The test runs in parallel from here on.
func newWorker(t *testing.T, name string) *worker {
	t.Helper()
	t.Parallel()
	network, cluster := staticCluster(t)
	w := &worker{
		machine: newMachine(t, network, name, false),
		cluster: cluster,
		peer:    cluster.AddPeer(),
		token:   cluster.Token(),
	}
	w.Bake("/root/wg0.conf", w.peer.File, 0o600)
	w.useToken(w.token)
	return w
}

func (w *worker) useToken(token string) {
	w.token = token
	w.Bake("/root/token", token+"\n", 0o600)
}

func (w *worker) tryUp(extra ...string) *lab.Process {
	w.t.Helper()
	return w.Run(append([]string{
		"-C", "/root", "wgjoin", "up", "--wg-config", "wg0.conf", "--server", lab.ServerURL, "--token-file", "token",
		"--timeout", "80s",
	}, extra...)...)
}

// up runs the README's command, which must succeed, and returns what it printed.
func (w *worker) up(extra ...string) string {
	w.t.Helper()
	p := w.tryUp(extra...)
	require.Zero(w.t, p.Wait(), p.Output())
	return p.Output()
}

func (w *worker) secrets() []string {
	tokenSecret := w.token[strings.LastIndexAny(w.token, ":.")+1:]
	return []string{tokenSecret, w.peer.Key.String(), w.peer.PresharedKey.String()}
}

func (w *worker) assertReady(name, providerID string) standin.Object {
	w.t.Helper()
	node := w.cluster.Node(name)
	assert.True(w.t, node.Ready(), "Node %s is Ready", name)
	assert.Equal(w.t, providerID, node.Spec.ProviderID)
	assert.Equal(w.t, w.peer.Address, node.Address("InternalIP"))
	return node
}
