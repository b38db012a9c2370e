package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/lab/stsmock"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Role is the role that the lab's hubs allow, and STSEndpoint where they have their mock.
const (
	Role        = "arn:aws:iam::123456789012:role/worker"
	STSEndpoint = "http://127.0.0.1:5000"
)

// Hub is a k3s server with wgjoin's hub beside it.
type Hub struct {
	*Cluster
	// These are set only by NewHub.
	STS     *stsmock.Mock
	Init    *Process
	Service *Process
	K3s     *Process

	k3sFlags []string
}

// NewHub sets a bare host up with `wgjoin hub init`, and starts the hub and k3s as systemd would.
func (n *Network) NewHub(t T, flags ...string) *Hub {
	host := n.NewPublicHost(t, "vps")
	h := &Hub{Cluster: &Cluster{Host: host}, STS: &stsmock.Mock{}}
	if n.OnDisk {
		dir := tempDir(t)
		host.Do(func() error {
			return errors.Join(os.MkdirAll("/var/lib/wgjoin", 0o755),
				unix.Mount(dir, "/var/lib/wgjoin", "", unix.MS_BIND, ""))
		})
	}
	host.Write(K3sConfig, n.ServerConfig)
	host.Serve(STSEndpoint[len("http://"):], h.STS)
	h.Init = host.Run(append([]string{
		"wgjoin", "hub", "init", "--no-start", "--public-address", ServerAddress, "--aws-role", Role,
		"--sts-endpoint", STSEndpoint,
	}, flags...)...)
	require.Zero(t, h.Init.Wait(), h.Init.Output())
	h.StartService()
	h.k3sFlags = n.ServerFlags
	h.StartK3s()
	return h
}

// StartK3s runs `k3s server`, and waits until it is ready. Its Nodes are in memory, so it starts with none.
func (h *Hub) StartK3s() {
	h.Must("rm", "-f", "/etc/rancher/k3s/k3s.yaml")
	h.K3s = h.Start(append([]string{"k3s", "server"}, h.k3sFlags...)...)
	h.Cluster = Administer(h.Host)
}

// StartService runs `wgjoin hub serve`, and waits until it is ready.
func (h *Hub) StartService() {
	h.Service = h.Start("wgjoin", "hub", "serve")
	h.Service.Await("msg=serving")
}

// Ask runs an admin command, and decodes its JSON.
func Ask[Result any](h *Hub, args ...string) (result Result) {
	h.t.Helper()
	output := h.Must(slices.Concat([]string{"wgjoin", "hub"}, args, []string{"-o", "json"})...)
	require.NoError(h.t, json.Unmarshal([]byte(output), &result))
	return result
}

// Members returns the nodes that are in one of these states, by name.
func (h *Hub) Members(states ...report.MemberState) map[string]report.Member {
	members := map[string]report.Member{}
	for _, m := range Ask[report.Members](h, "nodes") {
		if slices.Contains(states, m.State) {
			members[m.Name] = m
		}
	}
	return members
}

// Leases returns the nodes that hold an address, by name.
func (h *Hub) Leases() map[string]report.Member {
	return h.Members(report.Joining, report.Ready, report.NotReady, report.Leaving)
}

// For returns the same hub, with its failures going to another test.
func (h *Hub) For(t T) *Hub {
	hub := *h
	hub.Cluster = h.Cluster.For(t)
	return &hub
}

// Tokens counts the bootstrap tokens.
func (h *Hub) Tokens() (count int) {
	list := h.Expect(http.StatusOK, http.MethodGet, "/api/v1/namespaces/kube-system/secrets", nil)
	for _, secret := range list.Items {
		if strings.HasPrefix(secret.Metadata.Name, "bootstrap-token-") {
			count++
		}
	}
	return count
}

// Events returns the message of each Kubernetes Event that the hub has recorded.
func (h *Hub) Events() (messages []string) {
	for _, event := range h.Expect(http.StatusOK, http.MethodGet, "/api/v1/namespaces/default/events", nil).Items {
		if event.Reason == "RemovedByWgjoin" {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

// Caller speaks the enrolment protocol from a host, in a worker's place.
type Caller struct {
	*protocol.Client
	Keys    protocol.Keys
	Binding protocol.Binding
	Request protocol.Request
	t       T
}

// NewCaller makes a caller with new keys, whose request has the name and any invite of access.
func (h *Host) NewCaller(access report.HubAccess, name string) *Caller {
	c := &Caller{t: h.t, Keys: protocol.NewKeys()}
	c.Client = protocol.NewClient(access.Hub, []protocol.Fingerprint{access.Fingerprint}, c.Keys)
	c.Transport.DialContext, c.Transport.DisableKeepAlives = h.Dial, true
	c.Request = protocol.Request{
		Name: name, Invite: access.Invite, WireGuardKey: c.Keys.Tunnel().PublicKey().String(), WantsToken: true,
	}
	c.Binding = protocol.Binding{
		Hub: access.Fingerprint, Node: c.Keys.Fingerprint(), WireGuardKey: c.Request.WireGuardKey,
	}
	return c
}

// Prove makes the request that of the instance whose name it has, in us-east-1a, with a proof for c.Binding.
func (c *Caller) Prove(credentials sdk.Credentials) *Caller {
	proof, err := aws.Sign(context.Background(), c.Binding, credentials, "us-east-1", time.Now())
	require.NoError(c.t, err)
	c.Request.Proofs, c.Request.ProviderID = []protocol.Proof{proof}, "aws:///us-east-1a/"+c.Request.Name
	return c
}

// Ask sends the request.
func (c *Caller) Ask() (protocol.Reply, error) {
	return protocol.EnrolRoute.Post(context.Background(), c.Client, c.Request)
}
