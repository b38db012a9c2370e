package k3sinstall

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// tokenGrace is how long a 401 is retried, since the server may not know a new token yet.
const tokenGrace = 2 * time.Second

const readyPath = "/v1-k3s/readyz"

// Preflight makes the checks that k3s would only retry for ever. It registers nothing.
type Preflight struct {
	Server   *url.URL
	Token    Token
	NodeName string
	// Certificate is the kubelet's, or nil. While it is valid and its Node exists it is
	// used in the token's place, since a joined node's bootstrap token soon expires.
	Certificate *tls.Certificate
	// CA and Version, if they are known already, each save a round trip.
	CA      []byte
	Version Version
}

// Cluster is what a [Preflight] learned.
type Cluster struct {
	CA []byte
	// Version is zero if the server withholds it, as it does from a client that has only a password.
	Version Version
	// Registered says that the certificate found its Node, which has ProviderID and PodRanges.
	Registered bool
	ProviderID ProviderID
	PodRanges  []netip.Prefix
	// Forgotten says that the certificate's Node is gone, or that it is another cluster's.
	Forgotten bool
	// Rejected says that it is the second: the server does not accept the certificate, whatever became of its Node.
	Rejected bool
}

// Run checks the server's CA against the token, and that the server accepts this machine.
func (p Preflight) Run(ctx context.Context) (cluster Cluster, err error) {
	cluster = (Cluster{CA: p.CA, Version: p.Version})
	if len(cluster.CA) == 0 {
		cluster.CA, _, err = kube.CACerts(ctx, p.Server)
		if err != nil {
			return cluster, p.explain(err)
		}
	}
	if hash := kube.HashCA(cluster.CA); p.Token.caHash != "" && hash != p.Token.caHash {
		return cluster, &fault.Error{
			Kind: fault.Final, Code: fault.UntrustedServer,
			What: "the CA hash in the token does not match the server at " + p.Server.Host,
			Why: fmt.Sprintf("the token pins %.12s..., the server's CA is %.12s...: "+
				"the token is another cluster's, or the server was installed anew", p.Token.caHash, hash),
			Fix: "get a token from this server with `k3s token create`, and give it to: wgjoin up --token-file FILE",
		}
	}
	if p.Certificate != nil && time.Now().Before(p.Certificate.Leaf.NotAfter) {
		err = p.showCertificate(ctx, &cluster)
		if !cluster.Forgotten {
			return cluster, err
		}
	}
	err = p.showToken(ctx, &cluster)
	return cluster, err
}

// showCertificate notes what has become of the certificate's Node.
func (p Preflight) showCertificate(ctx context.Context, cluster *Cluster) error {
	client, err := kube.New(p.Server, cluster.CA, kube.Credentials{Certificate: p.Certificate})
	if err != nil {
		return p.explain(err)
	}
	defer client.Close()
	node, err := client.Nodes().Get(ctx, p.NodeName)
	if node == nil {
		cluster.Rejected = kube.Code(err) == http.StatusUnauthorized
		cluster.Forgotten = err == nil || cluster.Rejected
		return p.explain(err)
	}
	cluster.Registered, cluster.ProviderID, cluster.PodRanges = true, ProviderID(node.ProviderID), node.PodRanges
	cluster.learnVersion(ctx, client)
	return nil
}

func (p Preflight) showToken(ctx context.Context, cluster *Cluster) error {
	client, err := kube.New(p.Server, cluster.CA, kube.Credentials{Authorization: p.Token.authorization})
	if err != nil {
		return p.explain(err)
	}
	defer client.Close()
	err = p.checkToken(ctx, client)
	if err == nil {
		cluster.learnVersion(ctx, client)
	}
	return err
}

func (c *Cluster) learnVersion(ctx context.Context, client *kube.Client) {
	if c.Version == (Version{}) {
		text, _ := client.GitVersion(ctx) // It may be withheld, or be that of a build which is no release.
		c.Version, _ = ParseVersion(text)
	}
}

func (p Preflight) checkToken(ctx context.Context, client *kube.Client) error {
	grace, cancel := context.WithTimeout(ctx, tokenGrace)
	defer cancel()
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	err := backoff.Until(grace, func() (bool, error) {
		_, err := client.Get(ctx, readyPath, nil)
		return kube.Code(err) != http.StatusUnauthorized, err
	})
	if kube.Code(err) == http.StatusUnauthorized {
		return &fault.Error{
			Kind: fault.Final, Code: fault.TokenRejected,
			What: "the server at " + p.Server.Host + " rejected the token",
			Why:  "it is mistyped or has expired, or it is the server token of a cluster that has an agent token",
			Fix:  "get a new one on the server with `k3s token create`, and give it to: wgjoin up --token-file FILE",
		}
	}
	return p.explain(err)
}

// client shows the credential that Run has found to be accepted.
func (p Preflight) client(cluster Cluster) (*kube.Client, error) {
	if cluster.Registered {
		return kube.New(p.Server, cluster.CA, kube.Credentials{Certificate: p.Certificate})
	}
	return kube.New(p.Server, cluster.CA, kube.Credentials{Authorization: p.Token.authorization})
}

// AgentConfig returns the JSON of the settings that the server gives its agents, such as its ranges.
func (p Preflight) AgentConfig(ctx context.Context, cluster Cluster) ([]byte, error) {
	client, err := p.client(cluster)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Get(ctx, "/v1-k3s/config", nil)
}

// CheckPassword fails with the remedy if the server rejects this node password. Asking
// registers the password for the name, so call it only once k3s has started and done so itself.
// It also costs the server a scrypt, of 32 MiB.
func (p Preflight) CheckPassword(ctx context.Context, cluster Cluster, password string) error {
	client, err := p.client(cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Get(ctx, "/v1-k3s/client-kubelet.crt",
		http.Header{"K3s-Node-Name": {p.NodeName}, "K3s-Node-Password": {password}})
	if kube.Code(err) != http.StatusForbidden {
		return err
	}
	// k3s also answers 403 to credentials that it does not take for an agent's, but then on every route.
	if _, err := client.Get(ctx, readyPath, nil); err != nil {
		return err
	}
	return &fault.Error{
		Kind: fault.Final, Code: fault.WrongPassword,
		What: "the server rejected the node password of " + p.NodeName,
		Why:  "another machine, or an earlier install of this one, has joined under that name",
		Fix: fmt.Sprintf("set another node-name; or, if that machine is gone, run on the server:\n"+
			"kubectl delete node %s; kubectl -n kube-system delete secret %[1]s.node-password.k3s", p.NodeName),
	}
}

func (p Preflight) explain(err error) error {
	if err == nil {
		return nil
	}
	failure := &fault.Error{
		Code: fault.NoServer, What: "no answer from k3s at " + p.Server.Host, Why: err.Error(),
		Fix: "allow that TCP port on the server's end of the tunnel, " +
			"and check that its peer entry allows this machine's address; if both hold, lower wg-mtu",
	}
	_, badName := errors.AsType[x509.HostnameError](err)
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	code := kube.Code(err)
	switch {
	case badName:
		failure.Kind, failure.Code = fault.Final, fault.UntrustedServer
		failure.What = "the server's certificate does not cover " + p.Server.Hostname()
		failure.Fix = "add --tls-san=" + p.Server.Hostname() + " to the k3s server and restart it"
	case invalid.Reason == x509.Expired:
		failure.Code = fault.UntrustedServer
		failure.What = "the server's certificate is not valid at this machine's time"
		failure.Fix = "set this machine's clock; if it is right, restart k3s on the server to renew the certificate"
	case errors.Is(err, unix.ECONNREFUSED):
		failure.What = "nothing listens at " + p.Server.Host
		failure.Fix = "the tunnel works; start k3s on the server, and check the port in the server setting"
	case code >= http.StatusInternalServerError || code == http.StatusForbidden || code == http.StatusTooManyRequests:
		failure.What = "k3s at " + p.Server.Host + " is not ready"
		failure.Fix = "if this lasts, see on the server: journalctl -u k3s"
	case unknownCA, notTLS, code != 0, errors.Is(err, kube.ErrNoCA), errors.Is(err, http.ErrSchemeMismatch):
		failure.What = p.Server.Host + " does not answer as a k3s server does"
		failure.Fix = "check the server setting: k3s listens on port 6443"
	}
	return failure
}
