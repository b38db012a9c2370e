package quick

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
)

func TestAnInstanceJoinsAndASecondRunWritesNothing(t *testing.T) {
	w := newWorker(t)
	w.PlayEC2(imdsmock.New(instanceID).Set("public-ipv4", "198.51.100.4"))
	w.Env = append(w.Env, "HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1")
	run := w.joined()
	w.StartK3s()
	lab.Eventually(t, "status says Ready", func() bool { return status(t, w.Host).NodeReady })
	assert.Equal(t, "aws:///us-east-2a/"+instanceID, w.cluster.Node(instanceID).Spec.ProviderID)
	now := status(t, w.Host)
	assert.True(t, now.Healthy)
	assert.Len(t, now.LastJoin.Steps, 5)
	assert.NotNil(t, now.Tunnel.HandshakeAge)

	second := w.run()
	assert.Equal(t, 1, second.Wait())
	assert.Contains(t, second.Output(), "another `wgjoin run` is at work")

	files := w.Files("/etc", "/var/lib/wgjoin")
	link := w.Link("wg0")
	for _, path := range []string{lab.InstallEnv, "/var/lib/wgjoin/node.json"} {
		assert.EqualValues(t, 0o600, files[path].Mode)
	}

	assert.Zero(t, run.Stop(syscall.SIGTERM))
	assert.False(t, status(t, w.Host).Healthy)
	assert.Contains(t, w.joined().Output(), "kubelet certificate")
	assert.Equal(t, files, w.Files("/etc", "/var/lib/wgjoin"))
	assert.Equal(t, link.Index, w.Link("wg0").Index)
	assert.NotNil(t, w.Link("flannel.1"))
}

func TestWithoutSystemdUpPointsToRun(t *testing.T) {
	w := newWorker(t)
	up := w.Run(append([]string{"wgjoin", "up"}, static...)...)
	assert.Equal(t, 2, up.Wait())
	assert.Contains(t, up.Output(), "wgjoin run --start-k3s=false")
	assert.Empty(t, w.Files("/etc/wgjoin", "/var/lib", "/run/wgjoin"))
}

func TestADryRunNeedsNoRoot(t *testing.T) {
	w := newWorker(t)
	w.joined()
	w.Must("chmod", "644", "/etc/wg0.conf", "/etc/token")
	dry := w.StartAs(65534, append([]string{"wgjoin", "up", "--dry-run"}, static...)...)
	assert.Zero(t, dry.Wait(), dry.Output())
	assert.Contains(t, dry.Stdout(), "K3S_TOKEN='[redacted]'")
	assert.NotContains(t, dry.Stdout(), "create wg0")
}

func TestDriftIsRepairedInPlace(t *testing.T) {
	w := newWorker(t)
	w.Write("/etc/wg0.conf", w.peer.File+"AllowedIPs = 10.99.0.0/24\n")
	run := w.joined()
	index := w.Link("wg0").Index

	stranger := lab.NewKey(t).PublicKey()
	foreign := wgtypes.Config{ReplacePeers: true, Peers: []wgtypes.PeerConfig{{PublicKey: stranger}}}
	require.NoError(t, w.TryConfigure("wg0", foreign))
	w.Do(func() error { return netlink.LinkSetDown(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}) })

	for _, repair := range []string{
		"bring wg0 up", "route 10.99.0.0/24", "remove peer " + stranger.String(), "add peer",
	} {
		run.Await("repair: " + repair)
	}
	lab.Eventually(t, "the server answers again", func() bool { return w.Reaches(lab.TunnelAddress + ":6443") })
	assert.Equal(t, index, w.Link("wg0").Index)
}

func TestAnEndpointsNameIsResolvedLateAndAgain(t *testing.T) {
	w := newWorker(t)
	w.Write("/etc/wg0.conf", strings.Replace(w.peer.File, lab.ServerAddress, "vps.test", 1)+
		"[Interface]\nDNS = 10.207.0.1\nPostUp = touch /etc/hook\n")
	run := w.run()
	run.Await("cannot resolve the endpoint vps.test:51820")

	w.Write("/etc/hosts", "203.0.113.1 vps.test\n") // the router, where no WireGuard listens
	run.Await("at 203.0.113.1:51820")

	w.Write("/etc/hosts", lab.ServerAddress+" vps.test\n")
	run.Await(ready)
	assert.Equal(t, 1, strings.Count(run.Output(), "does not act on DNS, PostUp"))
	assert.NotContains(t, w.Files("/etc"), "/etc/hook")
}

func TestIMDSThatComesLateIsWaitedFor(t *testing.T) {
	w := newWorker(t)
	mock := imdsmock.New(instanceID)
	mock.Fault("api/token", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	w.PlayEC2(mock)
	run := w.run()
	lab.Eventually(t, "IMDS is asked again and again", func() bool { return mock.Asked("api/token") > 20 })
	assert.Nil(t, w.Link("wg0"), "no identity is invented meanwhile")

	mock.Fault("api/token", nil)
	run.Await("node " + instanceID)
}

func TestAHandshakeThatGetsNoAnswerIsBegunAnewAheadOfWireGuardsOwnRetry(t *testing.T) {
	w := newWorker(t)
	known := w.cluster.Device("wg0").Peers[0]
	require.NoError(t, w.cluster.TryConfigure("wg0", wgtypes.Config{ReplacePeers: true}))
	seen := w.cluster.WatchHandshakes()
	run := w.run()
	// WireGuard's own retries add to the bytes that a peer has sent. wgjoin's retries make the peer anew, which
	// resets that count.
	lab.Eventually(t, "more initiations have arrived than the peer has sent", func() bool {
		arrived := seen()
		peers := w.Device("wg0").Peers
		if len(arrived) != 1 || len(peers) != 1 {
			return false
		}
		sent := int(peers[0].TransmitBytes) / lab.InitiationBytes
		return len(arrived[0].Initiations) > max(sent, 1)
	})

	require.NoError(t, w.cluster.TryConfigure("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{
		{PublicKey: known.PublicKey, PresharedKey: &known.PresharedKey, AllowedIPs: known.AllowedIPs},
	}}))
	run.Await(ready)
	assert.NotContains(t, run.Output(), "not joined")
}

func TestAServerThatAnswersNoEchoPasses(t *testing.T) {
	w := newWorker(t)
	w.cluster.Write("/proc/sys/net/ipv4/icmp_echo_ignore_all", "1")
	assert.NotContains(t, w.joined().Output(), "not joined")
}

func TestATunnelOfIPv6Works(t *testing.T) {
	t.Parallel()
	network := lab.NewNetwork(t)
	vps := network.NewPublicHost(t, "vps")
	host := network.NewHost(t, "worker")
	serverKey := lab.NewKey(t)
	key := lab.NewKey(t)

	peers := []wgtypes.PeerConfig{{
		PublicKey:  key.PublicKey(),
		AllowedIPs: []net.IPNet{{IP: net.ParseIP("fd00::2"), Mask: net.CIDRMask(128, 128)}},
	}}
	config := wgtypes.Config{PrivateKey: &serverKey, ListenPort: new(51820), Peers: peers}
	vps.StartWireGuard("wg0", config, "fd00::1/64")
	vps.Start("k3s", "server", "--disable-agent", "--node-ip=fd00::1")

	const file = "[Interface]\nAddress=fd00::2/64\nPrivateKey=%s\n" +
		"[Peer]\nAllowedIPs=fd00::/64\nEndpoint=%s:51820\nPublicKey=%s"
	host.Write("/etc/wg0.conf", fmt.Sprintf(file, key, lab.ServerAddress, serverKey.PublicKey()))
	host.Write("/etc/token", lab.Administer(vps).Token())
	host.LimitMTU(1400)

	run := runAgent(host, "--wg-config=/etc/wg0.conf", "--token-file=/etc/token", "--server=https://[fd00::1]:6443")
	run.Await("set wg-mtu: 1344")
	assert.Contains(t, host.Read(lab.InstallEnv), "--node-ip=fd00::2 ")
}

func TestALinkThatRunsWithAnotherKeyIsRefused(t *testing.T) {
	w := newWorker(t)
	other := lab.NewKey(t)
	w.StartWireGuard("wg0", wgtypes.Config{PrivateKey: &other}, w.peer.Address+"/16")
	run := w.run()
	assert.Equal(t, 2, run.Wait())
	assert.Contains(t, run.Output(), "it has another private key than wg-config")
	assert.Equal(t, other.PublicKey(), w.Device("wg0").PublicKey)
}

func TestThePodRangeInAllowedIPsIsNoOverlap(t *testing.T) {
	w := newWorker(t)
	w.Write("/etc/wg0.conf", w.peer.File+"AllowedIPs = 10.42.0.0/16\n")
	w.Do(func() error {
		if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "cni0"}}); err != nil {
			return err
		}
		return lab.SetUp("cni0", netip.MustParsePrefix("10.42.1.1/24"))
	})
	assert.Contains(t, w.joined().Output(), "route 10.42.0.0/16 through wg0")
}

func TestTheFirewallFollowsItsSettingAndDownRemovesAll(t *testing.T) {
	w := newWorker(t)
	neighbour := w.network.NewHost(t, "neighbour")
	kubelet := w.Address().String() + ":10250"
	w.Serve(":10250", http.NotFoundHandler())
	run := w.joined()
	assert.False(t, neighbour.Reaches(kubelet))
	assert.Equal(t, 2, w.Run("wgjoin", "down").Wait(), "not under a running agent")

	run.Stop(syscall.SIGTERM)
	w.joined("--firewall=false").Stop(syscall.SIGTERM)
	assert.True(t, neighbour.Reaches(kubelet))

	w.joined().Stop(syscall.SIGKILL)
	w.Write("/etc/wgjoin/config.yaml", "cloud: none\n")
	assert.Contains(t, w.Run("wgjoin", "down").Output(), "config.yaml stays")
	assert.True(t, neighbour.Reaches(kubelet))
	assert.Nil(t, w.Link("wg0"))
	assert.Len(t, w.Files("/etc/wgjoin", "/var/lib", "/run/wireguard"), 1)
}

func TestRootHoldsEveryFile(t *testing.T) {
	w := newWorker(t)
	root := "/var/" + strings.Repeat("long", 30)
	w.joined("--root=" + root)
	assert.Contains(t, w.Read(root+lab.InstallEnv), "--node-name=worker")
	assert.Empty(t, w.Files("/etc/wgjoin", "/var/lib", "/run/wgjoin"))
	assert.Contains(t, w.Must("wgjoin", "status", "--root="+root), "healthy")
}
