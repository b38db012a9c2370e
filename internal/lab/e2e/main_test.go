//go:build e2e

// Package e2e runs the built binary under real systemd, against wg-quick, AWS's
// IMDS mock, etcd, kube-apiserver, containerd and the kubelet. Run it with `make e2e`.
package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/systemd"
)

// server is a k3s server behind wg-quick, with no wgjoin on it. The static joins share it.
var server struct {
	once    sync.Once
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

func staticCluster(t *testing.T) (*lab.Network, *lab.Cluster) {
	t.Helper()
	server.once.Do(func() { server.owner.Do(func() { startServer(server.owner) }) })
	require.NotNil(t, server.cluster, "the server did not start")
	return server.network, server.cluster.For(t)
}

// machine is a container whose k3s notes each call in a log.
type machine struct {
	*lab.Container
	t   testing.TB
	ec2 instance
}

const k3sLog = "/var/log/k3s-calls"

// spyingK3s notes the arguments of every call, and for a start what the tunnel was like.
const spyingK3s = `#!/bin/sh
printf '%s\n' "$@" >>` + k3sLog + `.all
if [ "$1" != --version ] && [ "$1" != kubectl ]; then
	printf '%s\n' "$@" >` + k3sLog + `.last
	echo "start handshake=$(wg show wg0 latest-handshakes | cut -f2 | sort -n | tail -1) $*" >>` + k3sLog + `
fi
exec /usr/local/lib/k3s "$@"
`

func newMachine(t testing.TB, network *lab.Network, name string, public bool) *machine {
	t.Helper()
	m := &machine{Container: network.NewContainer(t, name, public), t: t}
	require.NoError(t, os.Rename(m.Disk("/usr/local/bin/k3s"), m.Disk("/usr/local/lib/k3s")))
	m.Bake("/usr/local/bin/k3s", spyingK3s, 0o755)
	return m
}

// starts returns a line for each time that k3s was started.
func (m *machine) starts() []string {
	return strings.FieldsFunc(m.Read(k3sLog), func(r rune) bool { return r == '\n' })
}

func (m *machine) lastArguments() []string { return strings.Fields(m.Read(k3sLog + ".last")) }

var k3sAsset = map[string]string{"amd64": "k3s", "arm64": "k3s-arm64"}[runtime.GOARCH]

const mirrorURL = "http://127.0.0.1:8080"

// serveMirror offers k3s for download, until the next boot.
func (m *machine) serveMirror() {
	mirror := http.NewServeMux()
	mirror.HandleFunc("/"+standin.Version+"/"+k3sAsset, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(spyingK3s))
	})
	sums := "/" + standin.Version + "/sha256sum-" + runtime.GOARCH + ".txt"
	mirror.HandleFunc(sums, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%x  %s\n", sha256.Sum256([]byte(spyingK3s)), k3sAsset)
	})
	m.Serve(mirrorURL[len("http://"):], mirror)
}

// instance is what AWS's mock says. An empty publicIP is a 404.
type instance struct {
	id, publicIP, userData string
	role                   aws.Credentials
}

// playEC2 makes the machine that instance from its next boot on. The caller may change m.ec2 between boots.
func (m *machine) playEC2(i instance) {
	m.ec2 = i
	m.PointAtIMDS()
	var mock *lab.Process
	m.BeforeBoot = func() {
		if mock != nil {
			mock.Stop(syscall.SIGKILL)
		}
		port := "1338"
		if m.ec2.publicIP == "" { // AWS's mock has no way to answer 404 for a path, so that comes from in front of it.
			port = "1339"
			front := http.NewServeMux()
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
			proxy.Transport = &http.Transport{DialContext: m.Dial}
			front.Handle("/", proxy)
			front.Handle("/latest/meta-data/public-ipv4", http.NotFoundHandler())
			m.Serve("127.0.0.1:1338", front)
		}
		mock = startAWSMock(m.t, &m.Host, m.ec2, port)
	}
}

// startAWSMock gives no notice unless flags say so. By default the mock would give them all at once.
func startAWSMock(t testing.TB, host *lab.Host, i instance, port string, flags ...string) *lab.Process {
	type tree = standin.Patch
	config, err := json.Marshal(tree{
		"metadata": tree{"values": tree{
			"instance-id": i.id,
			"public-ipv4": i.publicIP,
			"iam-security-credentials": tree{
				"Code": "Success", "AccessKeyId": i.role.AccessKeyID, "SecretAccessKey": i.role.SecretAccessKey,
				"Token": i.role.SessionToken,
			},
		}},
		"userdata": tree{"values": tree{"userdata": base64.StdEncoding.EncodeToString([]byte(i.userData))}},
	})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/imds.json", config, 0o600))
	mock := host.Start(append([]string{
		"HOME=" + dir, lab.Part(t, "imds/ec2-metadata-mock"), "--hostname", "127.0.0.1", "--port", port, "--imdsv2",
		"-c", dir + "/imds.json",
		"--mock-delay-sec=9999", "--rebalance-delay-sec=9999", "--asg-termination-delay-sec=9999",
	}, flags...)...)
	lab.Eventually(t, "the IMDS mock listens", func() bool { return host.Reaches("127.0.0.1:" + port) })
	return mock
}

// providerID is the ID that an instance of AWS's mock must get.
func providerID(instanceID string) string { return "aws:///us-east-1a/" + instanceID }

// bakeService enables wgjoin.service, as an image does.
func (m *machine) bakeService() {
	unit := systemd.ServiceFile()
	m.Bake(unit.Path, string(unit.Content), 0o644)
	m.Enable("wgjoin.service")
}

// awaitJoined waits until the console shows that the boot has joined.
func (m *machine) awaitJoined() {
	m.t.Helper()
	lab.Eventually(m.t, m.Name+"'s console says joined", func() bool {
		return strings.Contains(m.Console(), "]: joined: ")
	})
}

func (m *machine) journal() string { return m.Must("journalctl", "--no-pager", "-o", "cat") }

// assertNoSecrets looks everywhere that a secret must not be.
func (m *machine) assertNoSecrets(output string, secrets ...string) {
	m.t.Helper()
	status := m.Run("wgjoin", "status").Output() + m.Run("wgjoin", "status", "-o", "json").Output()
	places := map[string]string{
		"output":            output + status,
		"journal":           m.journal(),
		"console":           m.Console(),
		"k3s's arguments":   m.Read(k3sLog + ".all"),
		"running processes": m.Must("ps", "-eww", "-o", "args"),
		"systemd":           m.Must("systemctl", "show", "wgjoin", "k3s-agent"),
		"readable files": m.Must("sh", "-c", "find /etc /run/wgjoin /var/lib/wgjoin -type f -perm /044 "+
			"-newer /etc/hostname -exec cat {} + 2>/dev/null; true"),
	}
	for place, text := range places {
		for _, secret := range secrets {
			assert.False(m.t, strings.Contains(text, secret), "a secret is in: %s", place)
		}
	}
}

// worker is a machine with what an operator would bring for a static join.
type worker struct {
	*machine
	cluster *lab.Cluster
	peer    lab.Peer
	token   string
}

func newWorker(t *testing.T, name string) *worker {
	t.Helper()
	t.Parallel()
	network, cluster := staticCluster(t)
	w := &worker{
		machine: newMachine(t, network, name, false), cluster: cluster, peer: cluster.AddPeer(), token: cluster.Token(),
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
	return []string{w.token[strings.LastIndexAny(w.token, ":.")+1:], w.peer.Key.String(), w.peer.PresharedKey.String()}
}

func (w *worker) assertReady(name, providerID string) standin.Object {
	w.t.Helper()
	node := w.cluster.Node(name)
	assert.True(w.t, node.Ready(), "Node %s is Ready", name)
	assert.Equal(w.t, providerID, node.Spec.ProviderID)
	assert.Equal(w.t, w.peer.Address, node.Address("InternalIP"))
	return node
}
