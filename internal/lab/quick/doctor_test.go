package quick

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// faultCase is a fault, and what `doctor` must say of it. Its key in a table starts with the check's ID.
type faultCase[Machine any] struct {
	cause func(Machine)
	says  string
}

func checkOf(key string) report.CheckID {
	return report.CheckID(strings.Trim(strings.Fields(key)[0], ","))
}

// assertAllCovered fails for a check that no case makes fail, or that the manual lacks.
func assertAllCovered(t *testing.T, healthy report.Diagnosis, keys []string) {
	manual, err := os.ReadFile("../../../docs/troubleshooting.md")
	require.NoError(t, err)
	assert.True(t, healthy.Healthy, "%v", healthy)
	for _, check := range healthy.Checks {
		assert.True(t, slices.ContainsFunc(keys, func(key string) bool { return checkOf(key) == check.ID }),
			"no test causes %s", check.ID)
		assert.True(t, strings.Contains(string(manual), "\n| `"+string(check.ID)+"` |"),
			"the manual lacks %s", check.ID)
		assert.Equal(t, report.Passed, check.Status, "%v", check)
	}
}

func takeWithNetworkd(h *lab.Host) {
	h.Write(fmt.Sprint("/run/systemd/netif/links/", h.Link("wg0").Index),
		"ADMIN_STATE=configured\nNETWORK_FILE=/etc/systemd/network/99-all.network\n")
}

func moveFlannel(h *lab.Host) {
	overlay, under := h.Link("flannel.1"), h.Link("eth0")
	h.Do(func() error { return netlink.LinkDel(&netlink.Device{LinkAttrs: *overlay}) })
	h.Do(func() error {
		return netlink.LinkAdd(&netlink.Vxlan{
			LinkAttrs: netlink.LinkAttrs{Name: "flannel.1"}, VxlanId: 1, VtepDevIndex: under.Index, Port: 8472,
		})
	})
}

func flushProxy(h *lab.Host) {
	h.Do(func() error {
		conn := &nftables.Conn{}
		conn.DelTable(standin.ProxyTable())
		return conn.Flush()
	})
}

func addNetwork(h *lab.Host, prefix string) {
	h.Do(func() error { return lab.SetUp("eth0", netip.MustParsePrefix(prefix)) })
}

func fillDisk(h *lab.Host, dir string) {
	fill, _ := h.SmallDisk(dir)
	fill()
}

func stopForwarding(h *lab.Host) { h.Write("/proc/sys/net/ipv4/ip_forward", "0") }

func setProxy(h *lab.Host, unit string) {
	h.Write("/etc/systemd/system/"+unit+".d/proxy.conf",
		"[Service]\nEnvironment=https_proxy=http://me:hunter2@proxy.test:3128 NO_PROXY=localhost,10.207.0.1\n")
}

// enrollee is an instance that has joined the site's hub.
type enrollee struct {
	*member
	site *site
	// command is what runs `doctor`.
	command []string
}

// behindTwoHops moves IMDS to the other side of the router, with EC2's hop limit of 1 on the reply that holds a token.
func behindTwoHops(e *enrollee) {
	far, mock := e.site.network.NewHost(e.site.t, "far"), imdsmock.New(e.name)
	mock.Fault("api/token", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(e.site.t, err) && assert.NoError(e.site.t, ipv4.NewConn(conn).SetTTL(1)) {
			fmt.Fprint(conn,
				"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nX-Aws-Ec2-Metadata-Token-Ttl-Seconds: 60\r\n\r\nt")
			_ = conn.Close()
		}
	})
	far.Serve(":1338", mock)
	e.command = append(e.command, "--imds-endpoint=http://"+net.JoinHostPort(far.Address().String(), "1338"))
}

var enrolledFaults = map[string]faultCase[*enrollee]{
	"disk": {
		func(e *enrollee) { fillDisk(e.Host, "/var/lib/kubelet") }, "the disk that holds /var/lib/kubelet is full",
	},
	"certificates": {
		func(e *enrollee) { e.site.Redate(e.Host, lab.KubeletCertificate, -time.Minute) }, "certificates expired on",
	},
	"firewall for pods": {
		func(e *enrollee) { e.Firewall(nftables.ChainHookInput, "cni0", unix.IPPROTO_TCP, 10250, netip.Addr{}) },
		"from the cluster's range 10.42.0.0/16",
	},
	"config": {
		func(e *enrollee) { e.Write("/etc/wgjoin/config.yaml", "node-lable: a=b\n") }, "did you mean node-label?",
	},
	"imds off": {func(e *enrollee) {
		e.imds.Fault("api/token", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	}, "enable the endpoint"},
	"imds hop limit": {behindTwoHops, "--http-put-response-hop-limit 2"},
	"warm-pool":      {func(e *enrollee) { e.imds.Set(lifecyclePath, "Warmed:Stopped") }, "Warmed:Stopped"},
	"service":        {func(e *enrollee) { e.run.Stop(syscall.SIGTERM) }, "wgjoin does not run"},
	"dns":            {func(e *enrollee) { e.Write("/etc/hosts", "") }, "cannot resolve vps.test"},
	"hub cut off":    {func(e *enrollee) { e.Partition() }, "no answer from the hub"},
	"hub TCP alone":  {func(e *enrollee) { e.BlockTCP() }, "allow TCP 51820"},
	"lease":          {func(e *enrollee) { e.site.Must("wgjoin", "hub", "remove", e.name) }, "was removed"},
	"clock": {
		func(e *enrollee) { e.command = append(e.SetClock(-24*time.Hour), e.command...) }, "24h0m0s behind",
	},
	"ranges": {
		func(e *enrollee) { addNetwork(e.Host, "10.43.0.9/24") },
		"service range 10.43.0.0/16 overlaps the local network 10.43.0.0/24",
	},
	"ranges tunnel": {
		func(e *enrollee) { addNetwork(e.Host, "10.207.0.250/24") }, "tunnel's range 10.207.0.0/16 overlaps",
	},

	"network-manager networkd": {func(e *enrollee) { takeWithNetworkd(e.Host) }, "99-all.network"},
	"network-manager NetworkManager": {func(e *enrollee) {
		e.Write(fmt.Sprint("/run/NetworkManager/devices/", e.Link("wg0").Index), "[device]\nmanaged=true\n")
	}, "unmanaged-devices"},
	"proxy":     {func(e *enrollee) { setProxy(e.Host, k3sUnit) }, "add 10.207.0.0/16 to NO_PROXY"},
	"handshake": {func(e *enrollee) { e.BlockUDP() }, "the hub answers over TCP, so UDP is probably blocked"},
	"mtu":       {func(e *enrollee) { e.LimitMTU(1300) }, "set wg-mtu: 1232"},
	"handshake while the hub's packets still arrive": {func(e *enrollee) {
		e.BlockUDP()
		e.site.Start("bash", "-c", `while sleep 0.05; do echo >/dev/udp/$0/9; done`,
			e.site.Leases()[e.name].Address.String())
	}, "the hub answers over TCP, so UDP is probably blocked"},
	"server": {func(e *enrollee) {
		e.site.Firewall(nftables.ChainHookInput, "wg0", unix.IPPROTO_TCP, 6443, e.site.Leases()[e.name].Address)
	}, "no answer from k3s at 10.207.0.1:6443"},
	"version": {func(e *enrollee) {
		e.Must("sh", "-c",
			`cd /usr/local/bin; rm k3s; printf '#!/bin/sh\necho k3s version v1.35.0+k3s1\n' >k3s; chmod +x k3s`)
	}, "k3s v1.35.0+k3s1 cannot join"},
	"k3s": {func(e *enrollee) {
		e.k3s.Stop(syscall.SIGKILL)
		e.command = append(e.command, "--start-k3s")
	}, "does not run"},
	"node-password": {
		func(e *enrollee) { e.Write("/etc/rancher/node/password", "another\n") }, "rejected the node password",
	},
	"node": {
		func(e *enrollee) { e.site.Expect(http.StatusOK, http.MethodDelete, "/api/v1/nodes/"+e.name, nil) },
		"there is no Node",
	},
	"provider-id": {func(e *enrollee) {
		e.site.Must("wgjoin", "provider-id", "repair", e.name, "--provider-id=aws:///us-east-2a/i-other", "--yes")
	}, `already has provider ID "aws:///us-east-2a/i-other"`},
	"flannel":    {func(e *enrollee) { moveFlannel(e.Host) }, "flannel runs on eth0, not on wg0"},
	"forwarding": {func(e *enrollee) { stopForwarding(e.Host) }, "forwarding is off"},
	"firewall": {
		func(e *enrollee) { e.Firewall(nftables.ChainHookInput, "wg0", unix.IPPROTO_UDP, 8472, netip.Addr{}) },
		"drops UDP 8472 that arrives on wg0",
	},
	"service-address": {func(e *enrollee) { flushProxy(e.Host) }, "10.43.0.1:443 cannot be reached"},
}

// These occur before the first join.
var staticFaults = map[string]faultCase[*worker]{
	"link": {
		func(w *worker) { w.Write("/etc/systemd/system/multi-user.target.wants/wg-quick@wg0.service", "") },
		"wg-quick@wg0.service is enabled",
	},
	"ca": {
		func(w *worker) { w.Write("/etc/token", "K10"+strings.Repeat("0", 64)+w.cluster.Token()[67:]) },
		"the CA hash in the token does not match",
	},
	"token": {func(w *worker) { w.Write("/etc/token", w.cluster.Token()+"x") }, "rejected the token"},
	"dns at first": {func(w *worker) {
		w.Write("/etc/wg0.conf", strings.Replace(w.peer.File, lab.ServerAddress, "vps.test", 1))
	}, "cannot resolve vps.test"},
	"handshake with another key": {func(w *worker) {
		w.Write("/etc/wg0.conf", strings.Replace(w.peer.File, w.peer.Key.String(), lab.NewKey(w.t).String(), 1))
	}, "one end does not have the other's key"},
}

func TestDoctorNamesEachFaultOfAnEnrolledWorkerAndNoOther(t *testing.T) {
	shared := newSite(t, "--public-address=vps.test", "--direct-paths=false") // One's fault would show on the others.
	userData := shared.Must("wgjoin", "hub", "user-data")
	var count atomic.Int32
	admit := func(t *testing.T) *enrollee {
		t.Parallel()
		s := &site{Hub: shared.For(t), t: t, network: shared.network}
		m := &member{name: fmt.Sprintf("i-%017x", count.Add(1))}
		m.Host, m.imds = s.instance(m.name, userData)
		m.imds.SetRole(s.STS.Assume(lab.Role, m.name))
		m.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
		m.run = runAgent(m.Host)
		return &enrollee{s.await(m), s, []string{"wgjoin", "doctor"}}
	}
	t.Run("healthy", func(t *testing.T) {
		e := admit(t)
		e.PlayAWS()
		files := e.Files("/etc", "/var", "/run")
		assertAllCovered(t, e.Diagnose(e.command...),
			slices.Concat(slices.Collect(maps.Keys(enrolledFaults)), slices.Collect(maps.Keys(staticFaults)),
				[]string{"direct-paths, which only warns, in direct_test.go", "ecr, likewise, in aws_test.go"}))
		assert.Equal(t, files, e.Files("/etc", "/var", "/run"), "it is read-only")
	})
	for key, a := range enrolledFaults {
		t.Run(key, func(t *testing.T) {
			e := admit(t)
			a.cause(e)
			lab.AssertOnlyFailure(t, e.Diagnose(e.command...), checkOf(key), a.says)
		})
	}
}

func TestDoctorNamesEachFaultOfAStaticJoinAndNoOther(t *testing.T) {
	t.Parallel()
	command := append([]string{"wgjoin", "doctor", "--start-k3s=false"}, static...)
	for key, a := range staticFaults {
		t.Run(key, func(t *testing.T) {
			w := newWorker(t)
			a.cause(w)
			run := w.run()
			lab.Eventually(t, "the join is stuck", func() bool {
				return strings.Contains(run.Output(), "not joined") || strings.Contains(run.Output(), "tunnel: ok")
			})
			lab.AssertOnlyFailure(t, w.Diagnose(command...), checkOf(key), a.says)
		})
	}
	t.Run("server", func(t *testing.T) {
		w := newWorker(t)
		w.joined()
		w.cluster.K3s.Stop(syscall.SIGKILL)
		lab.AssertOnlyFailure(t, w.Diagnose(command...), "server", "10.207.0.1:6443")
	})
	t.Run("clock, and the cluster's ranges", func(t *testing.T) {
		w := newWorker(t)
		w.joined()
		w.StartK3s()
		lab.Eventually(t, "it is healthy", func() bool { return w.Diagnose(command...).Healthy })
		lab.AssertOnlyFailure(t, w.Diagnose(append(w.SetClock(24*time.Hour), command...)...), "clock", "24h0m0s ahead")
		addNetwork(w.Host, "10.42.200.1/24")
		lab.AssertOnlyFailure(t, w.Diagnose(command...), "ranges", "pod range 10.42.0.0/16 overlaps")
	})
}

// addNode makes a Node that has a lease if asked, and no machine.
func (s *site) addNode(name, providerID string, ready, leased bool) {
	if leased {
		granted(s.t, s.outside.NewCaller(s.invite(), name))
	}
	condition := standin.Condition{Type: "Ready", Status: map[bool]string{true: "True", false: "Unknown"}[ready]}
	s.Expect(http.StatusCreated, http.MethodPost, "/api/v1/nodes", standin.Patch{
		"metadata": standin.Patch{"name": name}, "spec": standin.Patch{"providerID": providerID},
		"status": standin.Patch{"conditions": []standin.Condition{condition}},
	})
}

func (s *site) patchNode(name string, patch standin.Patch) {
	s.addNode(name, "aws:///z/"+name, true, true)
	s.Expect(http.StatusOK, http.MethodPatch, "/api/v1/nodes/"+name, patch)
}

func (s *site) editConfig(from, to string) {
	s.Write("/etc/wgjoin/hub.yaml", strings.Replace(s.Read("/etc/wgjoin/hub.yaml"), from, to, 1))
}

var hubFaults = map[string]faultCase[*site]{
	"disk": {func(s *site) { fillDisk(s.Host, "/run/wgjoin") }, "the disk that holds /run/wgjoin is full"},
	"certificates": {func(s *site) {
		s.Redate(s.Host, lab.AdminCertificate, -time.Minute)
	}, "certificates expired on"},
	"firewall for pods": {
		func(s *site) { s.Firewall(nftables.ChainHookInput, "cni0", unix.IPPROTO_TCP, 6443, netip.Addr{}) },
		"ip saddr 10.42.0.0/16 accept",
	},
	"config":  {func(s *site) { s.editConfig("reap-after: 5m0s", "reap-after: -1m") }, "reap-after"},
	"service": {func(s *site) { s.Service.Stop(syscall.SIGTERM) }, "the hub does not run"},
	"dns":     {func(s *site) { s.editConfig(lab.ServerAddress, "vps.test") }, "cannot resolve vps.test"},
	"ranges": {
		func(s *site) { addNetwork(s.Host, "10.207.9.1/24") }, "overlaps the local network 10.207.9.0/24",
	},
	"network-manager": {func(s *site) { takeWithNetworkd(s.Host) }, "systemd-networkd has taken wg0"},
	"proxy":           {func(s *site) { setProxy(s.Host, "k3s.service") }, "NO_PROXY does not cover 10.207.0.2"},
	"link": {func(s *site) { // as when the keys are restored under a hub that runs
		s.Write("/var/lib/wgjoin/hub/keys.json",
			fmt.Sprintf(`{"version": 1, "keys": {"wireguard": %q, "tls": %[1]q}}`, lab.NewKey(s.t)))
	}, "not up with the hub's key"},
	"forwarding": {func(s *site) { stopForwarding(s.Host) }, "forwarding is off"},
	"firewall at eth0": {
		func(s *site) { s.Firewall(nftables.ChainHookInput, "eth0", unix.IPPROTO_UDP, 51820, netip.Addr{}) },
		"drops UDP 51820 that arrives on eth0",
	},
	"firewall in between": {
		func(s *site) { s.Firewall(nftables.ChainHookForward, "wg0", unix.IPPROTO_UDP, 8472, netip.Addr{}) },
		"to be forwarded",
	},
	"server":       {func(s *site) { s.K3s.Stop(syscall.SIGKILL) }, "the Kubernetes API does not answer"},
	"flannel here": {func(s *site) { moveFlannel(s.Host) }, "flannel runs on eth0"},
	"flannel elsewhere": {func(s *site) {
		s.patchNode("stray", standin.Patch{
			"metadata": standin.Patch{"annotations": standin.Patch{"flannel.alpha.coreos.com/public-ip": "172.31.0.5"}},
		})
	}, "stray at 172.31.0.5"},
	"service-address": {func(s *site) { flushProxy(s.Host) }, "10.43.0.1:443 cannot be reached"},
	"public-address": {
		func(s *site) { s.editConfig(lab.ServerAddress, "198.51.100.77") }, "this machine has " + lab.ServerAddress,
	},
	"joins": {func(s *site) {
		spent := s.invite()
		s.Must("wgjoin", "hub", "revoke", string(spent.InviteID))
		assertRefused(s.t, s.outside.NewCaller(s.invite(), "vps"), protocol.NameTaken, "is taken")
		for _, name := range []string{"one", "two"} {
			assertRefused(s.t, s.outside.NewCaller(spent, name), protocol.BadInvite, "revoked")
		}
	}, "the commonest cause (2 of 3): the invite"},
	"version": {func(s *site) {
		s.patchNode("newer", standin.Patch{
			"status": standin.Patch{"nodeInfo": standin.Patch{"kubeletVersion": "v1.35.0+k3s1"}},
		})
	}, "newer runs v1.35.0+k3s1"},
	"provider-id": {func(s *site) { s.addNode("recipe", "aws:////", true, true) }, `recipe has "aws:////"`},
	"dead-nodes": {func(s *site) {
		for i := range 3 {
			s.addNode(fmt.Sprint("dead", i), fmt.Sprint("aws:///z/i", i), false, true)
		}
		assert.True(s.t, s.Diagnose("wgjoin", "doctor").Healthy, "three do not stop the autoscaler")
		s.addNode("dead3", "aws:///z/i3", false, true)
	}, "4 of 5 Nodes are not Ready"},
	"unleased-nodes": {func(s *site) { s.addNode("static", "aws:///z/static", false, false) }, "no lease: static"},
	"capacity":       {func(s *site) { s.editConfig("10.42.0.0/16", "10.42.0.0/24") }, "1 of 1 pod ranges"},
}

func TestDoctorNamesEachFaultOfTheHubAndNoOther(t *testing.T) {
	t.Parallel()
	open := func(t *testing.T) *site {
		s := newSite(t)
		s.K3s.Await("k3s agent is up and running")
		return s
	}
	t.Run("healthy", func(t *testing.T) {
		s := open(t)
		files := s.Files("/etc", "/var", "/run")
		assertAllCovered(t, s.Diagnose("wgjoin", "doctor"),
			append(slices.Collect(maps.Keys(hubFaults)), "aws-rights, which only warns, in aws_test.go"))
		assert.Equal(t, files, s.Files("/etc", "/var", "/run"), "it is read-only")
	})
	for key, a := range hubFaults {
		t.Run(key, func(t *testing.T) {
			s := open(t)
			a.cause(s)
			command := []string{"wgjoin", "doctor"}
			if checkOf(key) == "service-address" { // k3s has had its time to settle.
				command = append(s.SetClock(3*time.Minute), command...)
			}
			lab.AssertOnlyFailure(t, s.Diagnose(command...), checkOf(key), a.says)
		})
	}
}
