package quick

import (
	"slices"
	"testing"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// worker is a machine that joins a k3s server with a wg-quick file and a token. There is no hub.
type worker struct {
	*lab.Host
	t       *testing.T
	network *lab.Network
	cluster *lab.Cluster
	peer    lab.Peer
}

func newWorker(t *testing.T) *worker {
	return newWorkerOf(t, "")
}

// newWorkerOf makes a worker whose k3s server has this config. The test runs in parallel from here on.
func newWorkerOf(t *testing.T, serverConfig string) *worker {
	t.Parallel()
	w := &worker{t: t, network: lab.NewNetwork(t)}
	w.network.ServerConfig = serverConfig
	w.cluster = w.network.NewCluster(t)
	w.Host = w.network.NewHost(t, "worker")
	w.peer = w.cluster.AddPeer()
	w.Write("/etc/wg0.conf", w.peer.File)
	w.Write("/etc/token", w.cluster.Token())
	return w
}

// static holds the flags of a static join.
var static = []string{"--wg-config=/etc/wg0.conf", "--server=" + lab.ServerURL, "--token-file=/etc/token"}

func (w *worker) run(extra ...string) *lab.Process {
	return runAgent(w.Host, slices.Concat(static, extra)...)
}

// joined starts `wgjoin run`, and waits until the machine is ready for k3s.
func (w *worker) joined(extra ...string) *lab.Process {
	w.t.Helper()
	return awaitReady(w.run(extra...))
}
