package protocol

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
)

const (
	// callTimeout leaves the hub time for STS and the Kubernetes API in a burst of joins.
	callTimeout      = 30 * time.Second
	dialTimeout      = 10 * time.Second
	handshakeTimeout = 10 * time.Second
	// idleTimeout is below the hub's, so that the client never sends on a connection that the hub is closing.
	idleTimeout = 5 * time.Second
)

// Hubs says where a client looks for a hub.
type Hubs struct {
	// Addresses are host:port, in the order in which they are tried.
	Addresses []string
	// Fallback, if set, gives further addresses. It is called only when Addresses are slow to answer.
	Fallback func() []string
	// Named are the addresses that an error names.
	Named []string
	// Watch has a slow call check that its hub still takes connections. That pays only if another hub can take over.
	Watch    bool
	LastGood resolve.LastGood
}

// Remote is how a hub was reached: by an Address that the client was given, which resolved to At.
type Remote struct {
	Address string
	At      netip.AddrPort
}

// Client calls a hub, never through a proxy. It stays with the hub that has answered.
type Client struct {
	// Transport is exported so that a caller can change how it dials.
	Transport *http.Transport

	hubs  Hubs
	inUse atomic.Pointer[Remote]
}

// NewClient is NewClientOf for the hub at one address.
func NewClient(address string, trusted []Fingerprint, keys Keys) *Client {
	return NewClientOf(Hubs{Addresses: []string{address}, Named: []string{address}}, trusted, keys)
}

// NewClientOf trusts a hub if its key has one of these fingerprints. The check
// comes before the client's own certificate, so a wrong hub is sent nothing.
func NewClientOf(hubs Hubs, trusted []Fingerprint, keys Keys) *Client {
	client := &Client{hubs: hubs}
	client.Transport = &http.Transport{
		DialTLSContext:  client.dial,
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		IdleConnTimeout: idleTimeout,
		TLSClientConfig: pinnedTLS(trusted, keys),
	}
	return client
}

func pinnedTLS(trusted []Fingerprint, keys Keys) *tls.Config {
	protocols := []string{"http/1.1"}
	for _, key := range trusted {
		protocols = append(protocols, key.Hint())
	}

	certificate, certificateErr := keys.Certificate()
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		NextProtos:         protocols,
		InsecureSkipVerify: true, //nolint:gosec // The key is pinned instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := FingerprintOf(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
			if !slices.Contains(trusted, shown) {
				return untrustedKeyError{shown: shown}
			}
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &certificate, certificateErr
		},
	}
}

// untrustedKeyError ends a TLS handshake with a hub whose key is not pinned.
type untrustedKeyError struct {
	shown Fingerprint
}

func (e untrustedKeyError) Error() string { return "the hub shows " + string(e.shown) }

func (e untrustedKeyError) explain(address string) error {
	return &fault.Error{
		Kind: fault.Final,
		Code: fault.WrongHub,
		What: "the hub at " + address + " does not have the key that hub-fingerprint names",
		Why: "it shows " + string(e.shown) + ": it is another hub, or one that was set up anew. " +
			"No credential was sent",
		Fix: "take the address and the fingerprint from `wgjoin hub user-data` on the hub",
	}
}

// InUse returns the hub that the client last connected to, and which it asks first. It is zero until then.
func (c *Client) InUse() Remote {
	remote := c.inUse.Load()
	if remote == nil {
		return Remote{}
	}
	return *remote
}

// Close ends the client's connections.
func (c *Client) Close() { c.Transport.CloseIdleConnections() }

// Post asks a hub. If that does not answer, has no quorum or is unavailable, it asks the others before it gives up.
func (r Route[In, Out]) Post(ctx context.Context, c *Client, in In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	var firstNamed string
	if len(c.hubs.Named) > 0 {
		firstNamed = c.hubs.Named[0]
	}
	isLongPoll := string(r) == string(PeersRoute)

	var out Out
	err := c.failOver(ctx, c.hubs.Watch && !isLongPoll, func(ctx context.Context) error {
		var err error
		out, err = r.Call(ctx, c.Transport, "https://"+firstNamed, in)
		return err
	})
	if err == nil || isFault(err) {
		return out, err
	}

	_, port, _ := net.SplitHostPort(firstNamed)
	noAnswer := &fault.Error{
		Code: fault.NoHub,
		What: "no answer from the hub at " + OneOf(c.hubs.Named),
		Fix: "check that wgjoin-hub.service runs there, and allow TCP " + port +
			" inbound at the VPS and its provider",
	}
	return out, noAnswer.Because(err)
}

// isFault tells an error that is written for the operator, such as a hub's refusal, from one of the network.
func isFault(err error) bool {
	_, found := errors.AsType[*fault.Error](err)
	return found
}

// OneOf names the addresses of hubs in a message.
func OneOf(addresses []string) string { return strings.Join(addresses, " or ") }
