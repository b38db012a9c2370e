package protocol

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const (
	// maxReply has room for a list of 10,000 workers.
	maxReply = 4 << 20
	// callTimeout leaves the hub time for STS and the Kubernetes API in a burst of joins.
	callTimeout      = 30 * time.Second
	dialTimeout      = 10 * time.Second
	handshakeTimeout = 10 * time.Second
)

// Client calls a hub, never through a proxy. Of several, it stays with the one that has answered.
type Client struct {
	hubs  Hubs
	inUse atomic.Pointer[Way]
	// Transport is exported so that a caller can change how it dials.
	Transport *http.Transport
}

// NewClient is NewClientOf for the hub at one address.
func NewClient(address string, trusted []Fingerprint, keys Keys) *Client {
	return NewClientOf(Hubs{Addresses: []string{address}, Named: []string{address}}, trusted, keys)
}

// NewClientOf trusts a hub if its key has one of these fingerprints. The check
// comes before the client's own certificate, so a wrong hub is sent nothing.
func NewClientOf(hubs Hubs, trusted []Fingerprint, keys Keys) *Client {
	certificate, err := keys.Certificate()
	show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, err }
	verify := func(state tls.ConnectionState) error {
		if seen := FingerprintOf(state.PeerCertificates[0].RawSubjectPublicKeyInfo); !slices.Contains(trusted, seen) {
			return wrongKey(seen)
		}
		return nil
	}
	protocols := []string{"http/1.1"}
	for _, key := range trusted {
		protocols = append(protocols, key.Hint())
	}
	c := &Client{hubs: hubs}
	c.Transport = &http.Transport{
		DialTLSContext:  c.dial,
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		IdleConnTimeout: 5 * time.Second, // below the hub's
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, GetClientCertificate: show, VerifyConnection: verify, NextProtos: protocols,
			InsecureSkipVerify: true, //nolint:gosec // The key is pinned instead.
		},
	}
	return c
}

// wrongKey is one that a hub has shown, and that is not trusted.
type wrongKey Fingerprint

func (k wrongKey) Error() string { return "the hub shows " + string(k) }

func (k wrongKey) at(address string) error {
	return &fault.Error{
		Kind: fault.Final, Code: fault.WrongHub,
		What: "the hub at " + address + " does not have the key that hub-fingerprint names",
		Why:  "it shows " + string(k) + ": it is another hub, or one that was set up anew. No credential was sent",
		Fix:  "take the address and the fingerprint from `wgjoin hub user-data` on the hub",
	}
}

// Close ends the client's connections.
func (c *Client) Close() { c.Transport.CloseIdleConnections() }

// Post asks a hub. If that does not answer, has no quorum or is unavailable, it asks the others before it gives up.
func (r Route[In, Out]) Post(ctx context.Context, c *Client, in In) (out Out, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	named := cmp.Or(c.hubs.Named...)
	watched := c.hubs.Several && string(r) != string(PeersRoute) // That one is meant to wait.
	err := c.failOver(ctx, watched, func(ctx context.Context) (err error) {
		out, err = r.Call(ctx, c.Transport, "https://"+named, in)
		return err
	})
	if _, known := errors.AsType[*fault.Error](err); err != nil && !known {
		_, port, _ := net.SplitHostPort(named)
		err = &fault.Error{
			Code: fault.NoHub, What: "no answer from the hub at " + OneOf(c.hubs.Named), Why: err.Error(),
			Fix: "check that wgjoin-hub.service runs there, and allow TCP " + port +
				" inbound at the VPS and its provider",
		}
	}
	return out, err
}

// OneOf names the addresses of hubs in a message.
func OneOf(addresses []string) string { return strings.Join(addresses, " or ") }

// Call posts in as JSON and decodes the reply. A refusal is returned as the *fault.Error in its body.
func (r Route[In, Out]) Call(ctx context.Context, via http.RoundTripper, origin string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+string(r), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	request.Header.Set("Content-Type", "application/json")
	Announce(request.Header)
	response, err := via.RoundTrip(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	// A hub that announces no number speaks protocol 1.
	if err := checkHub(Announced(response.Header, 1)); err != nil {
		return out, err
	}
	reader := io.Reader(response.Body)
	if request.URL.Scheme == "https" { // The admin socket's replies, which hold backups, have no limit.
		reader = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	body, err = io.ReadAll(reader)
	if err != nil {
		return out, err
	}
	if response.StatusCode == http.StatusOK {
		err = json.Unmarshal(body, &out)
		return out, err
	}
	if response.StatusCode == http.StatusNotFound {
		return out, unknownRoute(string(r))
	}
	var refusal fault.Error
	if json.Unmarshal(body, &refusal) != nil || refusal.What == "" {
		return out, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return out, &refusal
}

var hostForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9.])?$`)

// ParseHost reads a DNS name or an IP address.
func ParseHost(text string) (string, error) {
	text = strings.ToLower(strings.Trim(text, "[]"))
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" && !addr.IsUnspecified() {
		return addr.String(), nil
	}
	if !hostForm.MatchString(text) || strings.Trim(text, "0123456789.") == "" {
		return "", fmt.Errorf("%.60q is not a DNS name or an IP address; "+
			"give one such as vps.example.com, with no port", text)
	}
	return text, nil
}

// ParseAddress reads a hub's host or host:port, and returns host:port.
func ParseAddress(text string) (string, error) {
	text = strings.TrimRight(strings.TrimPrefix(strings.ToLower(text), "https://"), "/")
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, strconv.Itoa(DefaultPort)
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	host, err = ParseHost(host)
	if err != nil || portErr != nil || number == 0 {
		return "", errors.New("is not host or host:port, such as vps.example.com:51820")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
