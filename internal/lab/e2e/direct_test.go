//go:build e2e

package e2e

import (
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

// directScenario has the worker under test behind a NAT. Its pod is called from a worker in each kind of place.
type directScenario struct {
	*podCluster
	home *lab.Network
	// address is that of the worker under test in its own network.
	address netip.Addr
	target  echoPod
	callers map[string]echoPod
}

const (
	subject = "i-0000000000000d001"
	sameVPC = "i-0000000000000d002"
	oneNAT  = "i-0000000000000d003"
	twoNATs = "i-0000000000000d004"
)

func newDirectScenario(t *testing.T) *directScenario {
	c := newPodCluster(t, today())
	return &directScenario{podCluster: c, home: c.network.NewNAT(t, "198.51.100.9", false)}
}

func TestPodsGoDirectOnWireGuardGo(t *testing.T) {
	t.Parallel()
	s := newDirectScenario(t)
	w := s.bakeWorkerIn(s.home, today(), subject)
	run(t, ".", "install", lab.Program("udpecho"), w.Disk("/udpecho"))
	w.Boot()
	s.address = w.Address()
	s.check()
}

// killWgjoin is a cloud-init script. Once the test answers its request, it kills wgjoin and keeps systemd from starting
// the service again.
const killWgjoin = `#!/bin/sh
curl -s ` + guestIMDS + `/latest/kill
mount --bind /bin/false /usr/local/bin/wgjoin
systemctl kill --signal=KILL wgjoin && echo wgjoin is dead >/dev/console
`

// This test has the machine to itself, since emulation takes both cores.
func TestPodsGoDirectOnTheKernelsWireGuard(t *testing.T) {
	s := newDirectScenario(t)
	image := bakeImage(t, func(root string) { addPodParts(t, root) })
	hypervisor := s.home.NewHost(t, "hypervisor")
	s.address = hypervisor.RouteToGuest()

	s.hub.Write("/etc/own.sh", killWgjoin)
	userData := s.hub.Must("wgjoin", "hub", "user-data", "--format=mime", "--include=/etc/own.sh")
	imds := vmInstance(subject, userData).SetRole(s.hub.STS.Assume(lab.Role, subject))
	kill := make(chan struct{})
	imds.Fault("kill", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-kill:
		case <-r.Context().Done():
		}
	})
	hypervisor.Serve(addressOf(guestIMDS), imds)

	console := startVM(t, hypervisor, image, 2, "tap,ifname="+lab.GuestLink+",script=no,downscript=no")
	lab.Within(t, 6*time.Minute, "the serial console says joined", func() bool {
		require.True(t, console.Running() && !strings.Contains(console.Output(), "k3s keeps exiting"))
		return strings.Contains(console.Output(), "]: joined: ")
	})
	assert.Contains(t, console.Output(), "kernel WireGuard")
	s.check()

	conn := s.callers[sameVPC].connect(s.target, s.target.address())
	close(kill)
	lab.Eventually(t, "without wgjoin, the kernel sends through the hub", func() bool {
		before := s.hub.Relayed()
		conn.exchange()
		return s.hub.Relayed() > before+256<<10 && strings.Contains(console.Output(), "wgjoin is dead")
	})
}

// addPodParts gives a VM's tree what a container needs to run pods, and has from its root file system and RunPods.
func addPodParts(t *testing.T, root string) {
	partsByFolder := map[string][]string{
		"/opt/kube/bin":    {"kube/bin/kubelet", "kube/bin/kube-proxy"},
		standin.FlannelDir: {"flannel/flannel"},
		standin.CNIDir:     {"pods/usr/lib/cni/bridge", "pods/usr/lib/cni/host-local", "pods/usr/lib/cni/loopback"},
		"/usr/bin": {
			"rootfs/usr/bin/containerd", "rootfs/usr/bin/containerd-shim-runc-v2", "rootfs/usr/bin/ctr",
			"rootfs/usr/sbin/runc",
		},
		"/var/lib/rancher/k3s/agent/images": {"image/busybox.tar"},
	}
	for folder, parts := range partsByFolder {
		for _, part := range parts {
			run(t, ".", "install", "-D", "-t", root+folder, lab.Part(t, part))
		}
	}
	run(t, ".", "install", lab.Program("udpecho"), root+"/udpecho")
	units := map[string]string{
		"lab-kernel.service": lab.KernelUnit,
		"k3s-agent.service.d/lab.conf": "[Service]\nStandardOutput=journal+console\n" +
			"ExecStartPre=/sbin/modprobe br_netfilter\n" + // Real k3s does that itself.
			"ExecStopPost=-sh -c 'tail -n 5 /var/log/kube*.log /var/log/flannel.log'\n",
	}
	for name, text := range units {
		require.NoError(t, os.WriteFile(filepath.Join(root, "etc/systemd/system", name), []byte(text), 0o644))
	}
	run(t, ".", "chroot", root, "systemctl", "add-wants", "multi-user.target", "lab-kernel.service")
}

// targetPod is an echoDeployment's pod that answers UDP too.
const targetPod = `{"metadata": {"name": "target", "labels": {"app": "target"}}, "spec": {"nodeName": %q,
	"tolerations": [{"operator": "Exists"}], "volumes": [{"name": "echo", "hostPath": {"path": "/udpecho"}}],
	"containers": [{"name": "c", "image": %q, "imagePullPolicy": "Never",
		"volumeMounts": [{"name": "echo", "mountPath": "/udpecho"}],
		"command": ["sh", "-c", "/udpecho :%[3]d & exec nc -ll -p %[3]d -e sh -c 'hostname; exec cat'"]}]}}`

const targetService = `{"metadata": {"name": "target"}, "spec": {"selector": {"app": "target"}, "clusterIP": %q,
	"ports": [{"name": "t", "port": 80, "targetPort": %[2]d},
		{"name": "u", "port": 80, "targetPort": %[2]d, "protocol": "UDP"}]}}`

// check calls the pod of the worker under test from each caller, by address and through a Service.
func (s *directScenario) check() {
	s.bootCallers()
	s.startTarget()
	for id, caller := range s.callers {
		caller.Pod = s.awaitRunning("on-"+id, id)
		s.callers[id] = caller
		s.checkDirect(caller, s.target.address())
		s.checkDirect(caller, s.target.service)
	}
	assert.Equal(s.t, s.address, s.callers[sameVPC].host.AwaitDirect(subject).Endpoint.Addr())
	s.cutUnderLoad()
}

// bootCallers boots a worker in each kind of place, and does not wait for its pod.
func (s *directScenario) bootCallers() {
	networks := map[string]*lab.Network{
		sameVPC: s.home,
		oneNAT:  s.network.Internet("192.0.2.9"),
		twoNATs: s.network.NewNAT(s.t, "198.18.0.9", false),
	}
	s.callers = map[string]echoPod{}
	for id, network := range networks {
		w := s.bakeWorkerIn(network, today(), id)
		s.deploy("on-"+id, id)
		w.Boot()
		s.callers[id] = echoPod{host: w.machine}
	}
}

// startTarget runs a pod with a Service on the worker under test.
func (s *directScenario) startTarget() {
	const api = "/api/v1/namespaces/default/"
	s.target.service = netip.MustParseAddrPort("10.43.9.9:80")
	s.hub.Expect(http.StatusCreated, http.MethodPost, api+"pods",
		object(s.t, targetPod, subject, lab.PodImage, echoPort))
	s.hub.Expect(http.StatusCreated, http.MethodPost, api+"services",
		object(s.t, targetService, s.target.service.Addr(), echoPort))
	s.target.Pod = s.awaitRunning("target", subject)
}

// checkDirect waits until TCP and UDP from a caller reach the target at an address, and bypass the hub.
func (s *directScenario) checkDirect(caller echoPod, at netip.AddrPort) {
	conn := caller.connect(s.target, at)
	s.awaitBypass(conn.name, func() bool {
		conn.exchange()
		return true
	})
	s.awaitBypass(conn.name+" by UDP", func() bool {
		// The larger datagram is in three fragments.
		return caller.echoesUDP(at, 100) && caller.echoesUDP(at, 4000)
	})
}

// awaitBypass repeats some traffic until it works with no byte of it crossing the hub.
func (s *directScenario) awaitBypass(what string, traffic func() bool) {
	s.t.Helper()
	lab.Within(s.t, podTimeout, what+" goes direct", func() bool {
		before := s.hub.Relayed()
		return traffic() && s.hub.Relayed() == before
	})
}

// cutUnderLoad blocks the path one way only, with data on its way.
func (s *directScenario) cutUnderLoad() {
	caller := s.callers[sameVPC]
	conn := caller.connect(s.target, s.target.service)
	exchange := func() bool {
		conn.exchange()
		return true
	}
	s.awaitBypass(conn.name, exchange)

	arrived := conn.send()
	unblock := caller.host.BlockUDPTo(s.address)
	arrived()
	before := s.hub.Relayed()
	conn.exchange()
	assert.Greater(s.t, s.hub.Relayed(), before+256<<10)
	assert.Equal(s.t, report.ViaHub, caller.host.Ping(subject).Path)

	unblock()
	s.awaitBypass(conn.name+", mended,", exchange)
}
