//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
)

func TestRebootRefreshesThePublicIPAndStartsK3sAfterTheTunnel(t *testing.T) {
	const id = "i-0000000000000b001"
	w := newWorker(t, "ip-172-31-1-1")
	token, revoke := w.cluster.BootstrapToken()
	w.useToken(token)
	w.playEC2(instance{id: id, publicIP: "198.51.100.1"})
	w.Boot()
	w.up()
	uid := w.cluster.Node(id).Metadata.UID
	revoke()
	w.Must("rm", "/root/wg0.conf", "/root/token")

	w.Shutdown()
	w.ec2.publicIP = "198.51.100.2"
	w.Boot()
	w.awaitJoined()
	assert.Equal(t, uid, w.assertReady(id, providerID(id)).Metadata.UID)
	assert.Regexp(t, `(?s)Stopped k3s-agent.service.*Stopping wgjoin.service`, w.journal(), "the tunnel outlasted k3s")
	lab.Eventually(t, "the Node has the new address", func() bool {
		return w.cluster.Node(id).Address("ExternalIP") == "198.51.100.2"
	})

	// This boot loses its public IP, and at first its way to the server.
	w.PowerOff()
	w.ec2.publicIP = ""
	unblock := w.BlockUDP()
	w.Boot() // It returns at multi-user.target, so the stuck join has not held up the boot.
	lab.Eventually(t, "the console names the fault", func() bool {
		return strings.Contains(w.Console(), "no handshake with "+lab.ServerAddress)
	})
	w.Must("systemctl", "start", "k3s-agent")
	assert.Len(t, w.starts(), 2, "nobody can start k3s before the tunnel")
	unblock()
	w.awaitJoined()

	starts := w.starts()
	require.Len(t, starts, 3)
	for _, start := range starts {
		assert.Regexp(t, `^start handshake=[1-9]`, start)
		assert.Contains(t, start, "provider-id="+providerID(id))
	}
	assert.Contains(t, starts[1], "--node-external-ip=198.51.100.2 ")
	assert.NotContains(t, starts[2], "--node-external-ip")
}

func TestClonedDiskJoinsAsANewNode(t *testing.T) {
	const original, clone = "i-0000000000000b002", "i-0000000000000b003"
	w := newWorker(t, "ip-172-31-1-2")
	w.playEC2(instance{id: original})
	w.Boot()
	w.up()
	password := w.Read("/etc/rancher/node/password")

	w.Shutdown()
	w.ec2.id = clone
	w.Boot()
	w.awaitJoined()
	w.assertReady(clone, providerID(clone))
	assert.NotEqual(t, password, w.Read("/etc/rancher/node/password"))
	aside := "/var/lib/wgjoin/set-aside/" + original
	assert.Equal(t, password, w.Read(aside+"/password"))
	assert.NotEmpty(t, w.Read(aside+"/client-kubelet.key"))
	assert.Contains(t, w.Read(aside+"/node.json"), original)
	assert.NotContains(t, w.starts()[1], original)
}

func TestServiceWithNoSettingsEndsQuietly(t *testing.T) {
	w := newWorker(t, "idle")
	w.bakeService()
	w.Boot()
	lab.Eventually(t, "the service has ended", func() bool { return w.Property("wgjoin", "ActiveState") == "inactive" })
	assert.Equal(t, "success", w.Property("wgjoin", "Result"))
	lab.Eventually(t, "the journal says why", func() bool { return strings.Contains(w.journal(), "nothing to join") })
	_, err := os.Stat(w.Disk("/var/lib/wgjoin"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestK3sIsRestartedOnlyForNewFlagsOrANewLink(t *testing.T) {
	w := newWorker(t, "changing")
	w.Boot()
	w.up()
	link := w.Link("wg0")

	token, _ := w.cluster.BootstrapToken()
	w.useToken(token)
	w.up()
	assert.Len(t, w.starts(), 1, "a new token alone")

	w.up("--wg-mtu", "1380", "--node-label", "tier=2")
	assert.Len(t, w.starts(), 2)
	assert.Equal(t, link.Index, w.Link("wg0").Index)
	assert.Equal(t, 1330, w.Link("flannel.1").MTU)
	assert.Equal(t, "2", w.cluster.Node("changing").Metadata.Labels["tier"])

	w.Must("sh", "-c", "ip link del wg0; nft flush ruleset")
	lab.Eventually(t, "the service has rebuilt the link, and k3s its overlay", func() bool {
		return w.Link("flannel.1") != nil
	})
	assert.Len(t, w.starts(), 3)
	assert.Contains(t, w.Must("nft", "list", "table", "inet", "wgjoin"),
		`udp dport 8472 iifname != "wg0" iifname != "lo" drop`)

	watchdog := w.Property("wgjoin", "WatchdogTimestampMonotonic")
	lab.Eventually(t, "the watchdog is fed", func() bool {
		return w.Property("wgjoin", "WatchdogTimestampMonotonic") != watchdog
	})
}

// earlyUnit holds sysinit.target up as cloud-init does, until it has run this script.
func (m *machine) earlyUnit(script string) {
	m.Bake("/etc/early.sh", script, 0o644)
	m.Bake("/etc/systemd/system/early.service", "[Unit]\nDefaultDependencies=no\nBefore=sysinit.target\n"+
		"[Service]\nType=oneshot\nExecStart=sh /etc/early.sh\n", 0o644)
	m.Enable("early.service")
}

func TestTheJoinGoesOnBesideCloudInitOnlyIfThatCannotAffectIt(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)
	userData := hub.Must("wgjoin", "hub", "user-data")
	boot := func(id, userData, script string) *machine {
		m := newMachine(t, network, "ip-172-31-7-7", false)
		m.InMemory = true
		m.bakeService()
		m.earlyUnit(script)
		m.playEC2(instance{id: id, publicIP: "198.51.100.7", userData: userData, role: hub.STS.Assume(lab.Role, id)})
		m.Boot()
		m.awaitJoined()
		return m
	}
	own := boot("i-0000000000000b001", userData,
		"until [ -e /run/wgjoin/ready ]; do sleep 0.1; done; sleep 1; [ -e "+k3sLog+" ] || echo held >/run/k3s")
	assert.Equal(t, "held\n", own.Read("/run/k3s"), "k3s waits for the target")

	shared := boot("i-0000000000000b002", userData+"\nwrite_files: []",
		"until [ -e /run/wgjoin/control.sock ]; do sleep 0.1; done; sleep 1; mkdir -p /etc/wgjoin; "+
			"echo 'node-label: late=yes' >/etc/wgjoin/config.yaml")
	assert.Contains(t, shared.starts()[0], "--node-label=late=yes")
}
