//go:build e2e

// Package e2e runs the built binary under real systemd, against wg-quick, AWS's
// IMDS mock, etcd, kube-apiserver, containerd and the kubelet. Run it with `make e2e`.
package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// server is a k3s server behind wg-quick, with no wgjoin on it. The static joins share it.
var server struct {
	once sync.Once
	// owner outlives every test, and cleans the server up.
	owner   *lab.Script
	network *lab.Network
	cluster *lab.Cluster
}

func TestMain(m *testing.M) {
	lab.Main(func() int {
		code := 1
		cleanup := lab.RunScript(func(t *lab.Script) {
			server.owner = t
			code = m.Run()
		})
		return max(code, cleanup)
	})
}

func startServer(t lab.T) {
	server.network = lab.NewNetwork(t)
	vps := server.network.NewContainer(t, "vps", true)
	const conf = "[Interface]\nPrivateKey = %s\nAddress = %s/16\nListenPort = 51820\n"
	vps.Bake("/etc/wireguard/wg0.conf", fmt.Sprintf(conf, lab.NewKey(t), lab.TunnelAddress), 0o600)
	vps.Boot()
	vps.Must("systemctl", "start", "wg-quick@wg0")
	vps.Must("systemd-run", "--unit=k3s", "k3s", "server", "--disable-agent", "--node-ip="+lab.TunnelAddress,
		"--agent-token=agent-password-5f1e0c")
	server.cluster = lab.Administer(&vps.Host)
}

// staticCluster returns the shared server, which the first call starts.
func staticCluster(t *testing.T) (*lab.Network, *lab.Cluster) {
	t.Helper()
	server.once.Do(func() { server.owner.Do(func() { startServer(server.owner) }) })
	require.NotNil(t, server.cluster, "the server did not start")
	return server.network, server.cluster.For(t)
}

// addressOf returns the host and port of a mock's URL.
func addressOf(mockURL string) string {
	return strings.TrimPrefix(mockURL, "http://")
}

const repository = "../../.."

// run runs a program of this machine in the sandbox, which must succeed.
func run(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("env", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v\n%s", args, out)
	return string(out)
}

// today returns the wgjoin under test.
func today() string {
	return lab.Program("wgjoin")
}

// object parses the JSON of a Kubernetes object, after fmt has filled it in.
func object(t testing.TB, format string, args ...any) standin.Patch {
	var parsed standin.Patch
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, format, args...), &parsed))
	return parsed
}
