package k3s

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/secret"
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
	Agent  Agent
	Server *url.URL
	Name   string
	client *kube.Client
}

// Client returns a client that has the kubelet's rights.
func (r *NodeReader) Client() (*kube.Client, error) {
	if r.client == nil {
		certificate, name := r.Agent.Certificate()
		bundle, _ := os.ReadFile(r.Agent.file("server-ca.crt")) // New refuses an empty one.
		client, err := kube.New(r.Server, bundle, kube.Credentials{Certificate: certificate})
		if name != r.Name || err != nil {
			return nil, ErrNoCertificate
		}
		r.client = client
	}
	return r.client, nil
}

// Read never returns a nil Node without an error.
func (r *NodeReader) Read(ctx context.Context) (*kube.Node, error) {
	client, err := r.Client()
	if err != nil {
		return nil, err
	}
	node, err := client.Node(ctx, r.Name)
	if err != nil {
		r.Close()
		return nil, fault.Wrap(err, "cannot read Node "+r.Name,
			"check the tunnel, and on the server: journalctl -u k3s")
	} else if node == nil {
		return nil, fmt.Errorf("%s: %w", r.Name, ErrNoNode)
	}
	return node, nil
}

// Close ends its connections. It can still be used.
func (r *NodeReader) Close() {
	if r.client != nil {
		r.client.Close()
		r.client = nil
	}
}

// CheckNode returns nil if the Node is Ready, and says so from this boot and this address.
func CheckNode(node *kube.Node, address netip.Addr) error {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, the check is left out.
	failure := &fault.Error{Code: fault.NodeNotReady, What: "Node " + node.Name, Fix: SeeLog}
	switch ours := strings.TrimSpace(string(bootID)); {
	case ours != "" && node.BootID != "" && node.BootID != ours:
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

// Agent locates the files of a k3s agent.
type Agent struct {
	Root    string
	DataDir string
}

func (a Agent) file(name string) string { return filepath.Join(a.Root, a.DataDir, "agent", name) }

// PasswordFile is what ties this machine to its node name.
func (a Agent) PasswordFile() string { return filepath.Join(a.Root, "/etc/rancher/node/password") }

// Password returns the node password, or the zero Text if k3s has made none yet.
func (a Agent) Password() secret.Text {
	data, _ := os.ReadFile(a.PasswordFile())
	return secret.New(strings.TrimSpace(string(data)))
}

// Certificate returns the kubelet's client certificate and the node that it names.
// It returns nil if there is none, or while k3s is writing it.
func (a Agent) Certificate() (certificate *tls.Certificate, nodeName string) {
	pair, err := tls.LoadX509KeyPair(a.file("client-kubelet.crt"), a.file("client-kubelet.key"))
	const prefix = "system:node:"
	if err != nil || !strings.HasPrefix(pair.Leaf.Subject.CommonName, prefix) {
		return nil, ""
	}
	return &pair, strings.TrimPrefix(pair.Leaf.Subject.CommonName, prefix)
}

// CredentialFiles lists the agent's certificates, keys and kubeconfigs. k3s gets new ones with a token.
// The kubelet's come last, so that a removal that was cut short is still seen to be needed.
func (a Agent) CredentialFiles() []string {
	var others, kubelet []string
	entries, _ := os.ReadDir(a.file("")) // No folder, no files.
	for _, entry := range entries {
		switch ext := filepath.Ext(entry.Name()); {
		case ext != ".crt" && ext != ".key" && ext != ".kubeconfig":
		case strings.HasPrefix(entry.Name(), "client-kubelet."):
			kubelet = append(kubelet, a.file(entry.Name()))
		default:
			others = append(others, a.file(entry.Name()))
		}
	}
	return append(others, kubelet...)
}
