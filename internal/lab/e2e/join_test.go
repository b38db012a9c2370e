//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestEC2WorkerJoinsAndASecondUpChangesNothing(t *testing.T) {
	const id = "i-0000000000000a001"
	w := newWorker(t, "ip-172-31-0-1")
	w.playEC2(instance{id: id, publicIP: "198.51.100.1"})
	w.Boot()

	before := w.Files(ownDirs...)
	var plan report.Plan
	dry := w.tryUp("--dry-run", "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(dry.Stdout()), &plan), dry.Output())
	assert.Equal(t, before, w.Files(ownDirs...), "a dry run writes nothing")
	assert.Nil(t, w.Link("wg0"))

	output := w.up()
	for _, change := range plan.Changes {
		assert.Contains(t, output, change, "the real run does what the dry run said")
	}
	node := w.assertReady(id, providerID(id))
	assert.Equal(t, "198.51.100.1", node.Address("ExternalIP"))
	assert.Subset(t, node.Metadata.Labels, map[string]string{
		"topology.kubernetes.io/zone": "us-east-1a", "topology.kubernetes.io/region": "us-east-1",
		"node.kubernetes.io/instance-type": "m4.xlarge", "node.kubernetes.io/capacity-type": "on-demand",
	})
	assert.Contains(t, w.Must("wg", "show", "wg0"), "persistent keepalive: every 25 seconds")
	assert.Contains(t, w.Property("wgjoin", "StatusText"), "joined: node "+id)
	assert.Contains(t, w.Must("wgjoin", "status"), "Status       healthy")
	assert.Empty(t, w.Must("sh", "-c", "systemd-analyze verify wgjoin.service k3s-agent.service 2>&1"))

	assert.True(t, w.cluster.Reaches(w.peer.Address+":10250"), "the kubelet is open on the tunnel")
	neighbour := server.network.NewHost(t, "neighbour")
	w.Serve(":8080", http.NotFoundHandler())
	lab.Eventually(t, "the new neighbour reaches an open port", func() bool {
		return neighbour.Reaches(w.Address().String() + ":8080")
	})
	assert.False(t, neighbour.Reaches(w.Address().String()+":10250"), "and closed on the public interface")

	files := w.Files(ownDirs...)
	service := w.Property("wgjoin", "MainPID")
	link := w.Link("wg0")
	overlay := w.Link("flannel.1")
	require.NotNil(t, overlay)
	assert.Contains(t, w.tryUp("--dry-run").Stdout(), "Nothing would change")
	output += w.up()
	assert.Equal(t, files, w.Files(ownDirs...))
	assert.Equal(t, service, w.Property("wgjoin", "MainPID"))

	w.Must("systemctl", "restart", "wgjoin")
	output += w.Must("wgjoin", "up")
	w.Must("systemctl", "kill", "--signal=KILL", "wgjoin")
	output += w.Must("wgjoin", "up")
	assert.Equal(t, link.Index, w.Link("wg0").Index)
	assert.Equal(t, overlay.Index, w.Link("flannel.1").Index)
	assert.Len(t, w.starts(), 1, "neither up nor a restart of wgjoin restarts k3s")
	w.assertNoSecrets(dry.Output()+output, w.secrets()...)
}

func TestEC2WorkerWithNoPublicIPJoinsFromUserDataAlone(t *testing.T) {
	const id = "i-0000000000000a002"
	w := newWorker(t, "ip-172-31-0-2")
	w.playEC2(instance{id: id, userData: fmt.Sprintf(`#cloud-config
packages: [jq]
wgjoin:
  server: %s
  token: %s
  node-taint: [dedicated=batch:NoSchedule]
  wg-config: |
    %s`, lab.ServerURL, w.token, strings.ReplaceAll(w.peer.File, "\n", "\n    "))})
	w.bakeService()
	w.Boot()

	w.awaitJoined()
	node := w.assertReady(id, providerID(id))
	assert.Empty(t, node.Address("ExternalIP"))
	assert.Contains(t, node.Spec.Taints, standin.Taint{Key: "dedicated", Value: "batch", Effect: "NoSchedule"})
	for _, step := range []string{"config", "identity", "tunnel", "preflight", "k3s", "verify"} {
		assert.Contains(t, w.Console(), step+": ok, ")
		assert.Contains(t, w.journal(), step+": ok, ")
	}

	w.Must("wgjoin", "up") // as a user-data script would, beside the unit
	assert.Len(t, w.starts(), 1)
	assert.NotRegexp(t, "server|token|wg-config|taint", w.Read("/etc/wgjoin/config.yaml"),
		"user data is not saved, so that a change to it takes effect")
	w.assertNoSecrets("", w.secrets()...)
}

func TestVPSJoinsWithADownloadedK3sAndLeavesNothingBehind(t *testing.T) {
	w := newWorker(t, "vps.example.com")
	token, _ := w.cluster.BootstrapToken()
	w.useToken(token)
	require.NoError(t, os.Remove(w.Disk("/usr/local/bin/k3s")))
	require.NoError(t, os.Rename(w.Disk("/usr/local/bin/wgjoin"), w.Disk("/root/wgjoin")))
	w.Boot()
	w.Env[0] += ":/root" // PATH
	w.serveMirror()
	before := w.Files("/etc", "/var/lib/wgjoin")

	onTerminal := w.Must("script", "-qec", "wgjoin up --wg-config /root/wg0.conf --token-file /root/token "+
		"--k3s-mirror "+mirrorURL+" --server "+lab.ServerURL, "/dev/null")
	assert.Contains(t, onTerminal, "##] 100%")
	assert.Contains(t, onTerminal, "copy this wgjoin to /usr/local/bin/wgjoin")
	first := w.assertReady("vps.example.com", "aws:///external/vps-example-com")

	// k3s leaves a container under its shim, a pod's mount and the bridge behind. Docker's shim must stay.
	w.Must("sh", "-c", `cp /bin/sh /root/containerd-shim-runc-v2
		mkdir -p /var/lib/cni/networks /var/lib/kubelet/pods/p/volume /srv/data
		touch /srv/data/kept; mount --bind /srv/data /var/lib/kubelet/pods/p/volume; ip link add cni0 type bridge`)
	shim := w.Start("/root/containerd-shim-runc-v2", "-c", "sleep 901; true",
		"-address", "/run/k3s/containerd/containerd.sock")
	docker := w.Start("/root/containerd-shim-runc-v2", "-c", "sleep 902; true",
		"-address", "/run/containerd/containerd.sock")
	lab.Eventually(t, "both containers run", func() bool {
		return w.Run("pgrep", "-cfx", "sleep 90[12]").Stdout() == "2\n"
	})

	assert.Contains(t, w.Run("wgjoin", "down").Output(), "kubectl delete node vps.example.com")
	shim.Wait()
	assert.True(t, docker.Running())
	assert.Equal(t, "1", w.Must("pgrep", "-cfx", "sleep 90[12]"))
	assert.NotContains(t, w.Must("cat", "/proc/mounts"), "/var/lib/kubelet/pods")
	w.Must("test", "-e", "/srv/data/kept", "-a", "!", "-e", "/var/lib/cni", "-a", "!", "-e", "/usr/local/bin/k3s")
	for _, link := range []string{"wg0", "flannel.1", "cni0"} {
		assert.Nil(t, w.Link(link), link)
	}
	assert.NotContains(t, w.Must("nft", "list", "tables"), "wgjoin")

	after := w.Files("/etc", "/var/lib/wgjoin")
	delete(after, "/etc/rancher/node/password")
	assert.Equal(t, before, after)
	assert.Contains(t, w.Run("wgjoin", "down").Output(), "nothing of wgjoin's")

	w.up("--k3s-mirror", mirrorURL)
	assert.Equal(t, first.Metadata.UID, w.cluster.Node("vps.example.com").Metadata.UID,
		"it can come back as the same Node")
}

func TestShAndSystemdReadTheSameArguments(t *testing.T) {
	w := newWorker(t, "punctuation")
	w.Boot()
	const value = "!#$%&()*+,-./:;<=>?@[]^_`{|}~é$HOME%n%%$(id)"
	w.up("--kubelet-arg", "volume-plugin-dir=/tmp/"+value,
		"--kubelet-arg=eviction-hard=memory.available<5%,nodefs.available<1%",
		"--node-label", "example.com/a_b.c-d=A_b.c-1", "--node-label", "empty=")

	fromSh := strings.Fields(w.Must("sh", "-c", ". "+lab.InstallEnv+`; printf '%s\n' $INSTALL_K3S_EXEC`))
	assert.Equal(t, fromSh, w.lastArguments())
	assert.Contains(t, fromSh, "--kubelet-arg=volume-plugin-dir=/tmp/"+value)
	assert.Subset(t, w.cluster.Node("punctuation").Metadata.Labels,
		map[string]string{"example.com/a_b.c-d": "A_b.c-1", "empty": ""})
}

func TestRecipeMachineIsTakenOverWithTheSameNodeNameAndFlags(t *testing.T) {
	const (
		id   = "i-0000000000000a007"
		name = "ip-172-31-0-7"
	)
	w := newWorker(t, name)
	w.playEC2(instance{id: id, publicIP: "198.51.100.7"})
	flags := []string{
		"--kubelet-arg=provider-id=" + providerID(id), "--node-ip=" + w.peer.Address, "--node-external-ip=198.51.100.7",
		"--flannel-iface=wg0", "--kubelet-arg=max-pods=42",
	}
	w.followRecipe(append(flags, "--node-label", "team=data")...)
	old := w.cluster.Node(name)
	link := w.Link("wg0")
	unit := w.Read("/etc/systemd/system/k3s-agent.service")
	tunnel := w.Must("wg", "showconf", "wg0")

	output := w.up()
	assert.Contains(t, output, "left alone")
	assert.NotContains(t, output, "warning")
	assert.Equal(t, old.Metadata.UID, w.assertReady(name, providerID(id)).Metadata.UID)
	assert.Subset(t, w.lastArguments(), append(flags, "--node-label=team=data", "--node-name="+name))
	assert.Equal(t, "m4.xlarge", w.cluster.Node(name).Metadata.Labels["node.kubernetes.io/instance-type"])
	assert.Equal(t, link.Index, w.Link("wg0").Index)
	assert.Equal(t, tunnel, w.Must("wg", "showconf", "wg0"))
	assert.Equal(t, unit, w.Read("/etc/systemd/system/k3s-agent.service"))

	w.Shutdown()
	w.Boot()
	w.awaitJoined()
	assert.Contains(t, w.Console(), "left alone", "wg-quick keeps the link at a reboot")
	assert.Equal(t, old.Metadata.UID, w.assertReady(name, providerID(id)).Metadata.UID)

	w.Must("wgjoin", "down")
	assert.NotNil(t, w.Link("wg0"))
	assert.Equal(t, unit, w.Read("/etc/systemd/system/k3s-agent.service"))
	assert.Equal(t, spyingK3s, w.Read("/usr/local/bin/k3s"))
}
