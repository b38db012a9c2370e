package k3s

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// SeeLog is the remedy for most faults of the agent.
const SeeLog = "see: journalctl -u k3s-agent"

// The known reasons why a NodeReader gets no Node.
var (
	ErrNoCertificate = fault.New("k3s has no kubelet certificate from the server yet", SeeLog)
	ErrNoNode        = fault.New("there is no Node of this name", SeeLog)
)

// NodeReader reads a worker's own Node with the kubelet's certificate, which k3s replaces at each start.
type NodeReader struct {
	Agent Agent
	// Servers has at least one. Read moves the one that has answered to the front.
	Servers []*url.URL
	Name    string
	client  *kube.Client
}

// Client returns a client of the first server that has the kubelet's rights.
func (r *NodeReader) Client() (_ *kube.Client, err error) {
	if r.client == nil {
		r.client, err = r.clientOf(r.Servers[0])
	}
	return r.client, err
}

func (r *NodeReader) clientOf(server *url.URL) (*kube.Client, error) {
	certificate, name := r.Agent.Certificate()
	client, err := kube.New(server, r.Agent.CA(), kube.Credentials{Certificate: certificate})
	if name != r.Name || err != nil {
		return nil, ErrNoCertificate
	}
	return client, nil
}

// reading is one server's answer.
type reading struct {
	server *url.URL
	client *kube.Client
	node   *kube.Node
}

// Read never returns a nil Node without an error.
func (r *NodeReader) Read(ctx context.Context) (*kube.Node, error) {
	first, err := r.Client()
	if err != nil {
		return nil, err
	}
	read, err := retry.Race(ctx, r.Servers, func(ctx context.Context, server *url.URL) (read reading, err error) {
		read = (reading{server: server, client: first})
		if server != r.Servers[0] {
			read.client, err = r.clientOf(server)
			if err != nil {
				return read, err
			}
		}
		read.node, err = read.client.Nodes().Get(ctx, r.Name)
		if err != nil {
			read.client.Close()
		}
		return read, err
	}, func(late reading) { late.client.Close() })
	r.client = read.client
	if err != nil {
		return nil, fault.Wrap(err, "cannot read Node "+r.Name,
			"check the tunnel, and on the server: journalctl -u k3s")
	}
	at := slices.Index(r.Servers, read.server)
	r.Servers = slices.Concat(r.Servers[at:], r.Servers[:at])
	if read.node == nil {
		return nil, fmt.Errorf("%s: %w", r.Name, ErrNoNode)
	}
	return read.node, nil
}

// Close ends its connections. It can still be used.
func (r *NodeReader) Close() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}

// BootID is what a kubelet here reports as this boot's, or "" if it cannot be read.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// CheckNode returns nil if the Node is Ready, and says so from this boot and this address.
func CheckNode(node *kube.Node, address netip.Addr) error {
	failure := &fault.Error{Code: fault.NodeNotReady, What: "Node " + node.Name, Fix: SeeLog}
	switch {
	case node.ReportedByAnother(BootID()):
		failure.What += " has not reported since this machine booted"
	case !node.Ready:
		failure.What, failure.Why = failure.What+" is not Ready", node.Reason
	case node.Uninitialized:
		failure.What += " is still tainted as uninitialized"
		failure.Fix = "k3s's cloud controller removes that taint; see on the server: journalctl -u k3s"
	case !slices.Contains(node.Addresses, address):
		failure.What += fmt.Sprintf(" has the internal addresses %v, not %s", node.Addresses, address)
	default:
		return nil
	}
	return failure
}
