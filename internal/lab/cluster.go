package lab

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// The server's end of the tunnel.
const (
	TunnelAddress = "10.207.0.1"
	ServerURL     = "https://" + TunnelAddress + ":6443"
	serverDir     = "/var/lib/rancher/k3s/server/"
)

// K3sConfig is the operator's own file.
const K3sConfig = "/etc/rancher/k3s/config.yaml"

// DualStack are the lines of K3sConfig for pods and services with both families.
const DualStack = "cluster-cidr: 10.42.0.0/16,fd00:42::/56\nservice-cidr: 10.43.0.0/16,fd00:43::/112\n"

// Cluster is a k3s server, as its administrator sees it.
type Cluster struct {
	*Host
	API standin.API
	// K3s is set only by NewCluster.
	K3s *Process

	peers *atomic.Int32
}

// Administer waits until the k3s server on h answers.
func Administer(h *Host) *Cluster {
	Eventually(h.t, "k3s has written its kubeconfig", func() bool { return h.Read("/etc/rancher/k3s/k3s.yaml") != "" })
	config := &tls.Config{
		Certificates: []tls.Certificate{h.pair(AdminCertificate)},
		RootCAs:      x509.NewCertPool(), MinVersion: tls.VersionTLS12,
	}
	config.RootCAs.AppendCertsFromPEM([]byte(h.Read(serverDir + "tls/server-ca.crt")))
	c := &Cluster{
		Host:  h,
		peers: new(atomic.Int32),
		API: standin.API{
			Base: "https://127.0.0.1:6443", Transport: &http.Transport{DialContext: h.Dial, TLSClientConfig: config},
		},
	}
	Eventually(h.t, "k3s is ready", func() bool {
		_, status := c.API.Call(http.MethodGet, "/readyz", nil)
		return status == http.StatusOK
	})
	return c
}

// NewCluster starts a k3s server on a bare host, behind a wireguard-go that is a program of its own.
func (n *Network) NewCluster(t T) *Cluster {
	h := n.NewPublicHost(t, "vps")
	key := NewKey(t)
	h.StartWireGuard("wg0", wgtypes.Config{PrivateKey: &key, ListenPort: new(51820)}, TunnelAddress+"/16")
	h.Write(K3sConfig, n.ServerConfig)
	k3s := h.Start("k3s", "server", "--disable-agent", "--node-ip="+TunnelAddress)
	c := Administer(h)
	c.K3s = k3s
	return c
}

// NewKey makes a private WireGuard key.
func NewKey(t T) wgtypes.Key {
	key, err := wgtypes.GeneratePrivateKey()
	require.NoError(t, err)
	return key
}

// StartWireGuard brings up a link that wgjoin did not make.
func (h *Host) StartWireGuard(name string, config wgtypes.Config, address string) {
	h.Start(Program("wireguard-go"), "--foreground", name)
	Eventually(h.t, name+" takes its settings", func() bool { return h.TryConfigure(name, config) == nil })
	h.Do(func() error { return SetUp(name, netip.MustParsePrefix(address)) })
	if config.ListenPort != nil { // wireguard-go notices by itself that its link is up, and only then listens.
		port := fmt.Sprintf(":%04X ", *config.ListenPort)
		Eventually(h.t, name+" listens", func() bool {
			return strings.Contains(h.Read("/proc/thread-self/net/udp"), port)
		})
	}
}

// TryConfigure changes a WireGuard link of the host.
func (h *Host) TryConfigure(name string, config wgtypes.Config) error {
	return h.withWireGuard(func(client *wgctrl.Client) error { return client.ConfigureDevice(name, config) })
}

// Device reads a WireGuard link of the host. It is empty if nothing answers for the link.
func (h *Host) Device(name string) (device wgtypes.Device) {
	_ = h.withWireGuard(func(client *wgctrl.Client) error {
		found, err := client.Device(name)
		if err == nil {
			device = *found
		}
		return err
	})
	return device
}

func (h *Host) withWireGuard(use func(*wgctrl.Client) error) error {
	return h.try(func() error {
		client, err := wgctrl.New()
		if err != nil {
			return err
		}
		defer client.Close()
		return use(client)
	})
}

// Peer is a worker's place on the tunnel.
type Peer struct {
	Address      string
	Key          wgtypes.Key
	PresharedKey wgtypes.Key
	// File is its wg-quick file.
	File string
}

// AddPeer makes a key and an address for a worker, and tells the server of them.
func (c *Cluster) AddPeer() Peer {
	peer := Peer{Address: fmt.Sprintf("10.207.0.%d", 1+c.peers.Add(1)), Key: NewKey(c.t), PresharedKey: NewKey(c.t)}
	require.NoError(c.t, c.TryConfigure("wg0", wgtypes.Config{Peers: []wgtypes.PeerConfig{{
		PublicKey: peer.Key.PublicKey(), PresharedKey: &peer.PresharedKey,
		AllowedIPs: []net.IPNet{{IP: net.ParseIP(peer.Address), Mask: net.CIDRMask(32, 32)}},
	}}}))
	peer.File = fmt.Sprintf(`[Interface]
PrivateKey = %s
Address = %s/16

[Peer]
PublicKey = %s
PresharedKey = %s
Endpoint = %s:51820
AllowedIPs = 10.207.0.0/16
`, peer.Key, peer.Address, c.Device("wg0").PublicKey, peer.PresharedKey, ServerAddress)
	return peer
}

// Token returns the agent token, which is a password behind the CA's hash.
func (c *Cluster) Token() string { return strings.TrimSpace(c.Read(serverDir + "agent-token")) }

// BootstrapToken makes a token as `k3s token create` does. Calling revoke deletes it.
func (c *Cluster) BootstrapToken() (token string, revoke func()) {
	const secrets = "/api/v1/namespaces/kube-system/secrets"
	random := strings.ToLower(rand.Text())
	credential := random[:6] + "." + random[6:22]
	secret := standin.BootstrapSecret(credential, time.Now().Add(time.Hour))
	c.Expect(http.StatusCreated, http.MethodPost, secrets, secret)
	hash, _, _ := strings.Cut(c.Token(), "::")
	return hash + "::" + credential, func() {
		c.Expect(http.StatusOK, http.MethodDelete, secrets+"/"+secret.Metadata.Name, nil)
	}
}

// Expect makes a call that must get this status. The body is nil, a standin.Object or a standin.Patch.
func (c *Cluster) Expect(status int, method, path string, body any) standin.Object {
	c.t.Helper()
	reply, got := c.API.Call(method, path, body)
	require.Equal(c.t, status, got, "%s %s", method, path)
	return reply
}

// Node returns a Node, which is empty if there is none of that name.
func (c *Cluster) Node(name string) standin.Object {
	node, _ := c.API.Call(http.MethodGet, "/api/v1/nodes/"+name, nil)
	return node
}

// EtcdMembers returns the Nodes whose servers vote in etcd, in order, as this server's member sees them.
func (c *Cluster) EtcdMembers() (names []string) {
	transport := &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}
	client := http.Client{Transport: transport, Timeout: waitTimeout}
	response, err := client.Post(standin.LocalEtcd+"/v3/cluster/member/list", "", strings.NewReader("{}"))
	require.NoError(c.t, err)
	defer response.Body.Close()
	var list struct{ Members []standin.EtcdMember }
	require.NoError(c.t, json.NewDecoder(response.Body).Decode(&list))
	for _, member := range list.Members {
		if !member.IsLearner {
			names = append(names, member.Node())
		}
	}
	slices.Sort(names)
	return names
}

// For returns the same cluster, with its failures going to another test.
func (c *Cluster) For(t T) *Cluster {
	host := *c.Host
	host.t = t
	return &Cluster{Host: &host, API: c.API, peers: c.peers}
}
