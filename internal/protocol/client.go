package protocol

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/lazy"
)

const (
	// maxReply has room for a list of 10,000 workers.
	maxReply = 4 << 20
	// callTimeout leaves the hub time for STS and the Kubernetes API in a burst of joins.
	callTimeout      = 30 * time.Second
	handshakeTimeout = 10 * time.Second
)

// ErrNoRoute comes from a hub that is older than the route.
var ErrNoRoute = errors.New("HTTP 404")

// Client calls one hub, never through a proxy.
type Client struct {
	address string
	// Transport is exported so that a caller can change how it dials.
	Transport *http.Transport
}

// NewClient trusts the hub at address if its key has one of these fingerprints. The
// check comes before the client's own certificate, so a wrong hub is sent nothing.
func NewClient(address string, trusted []Fingerprint, keys Keys) *Client {
	certificate, err := keys.Certificate()
	show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, err }
	verify := func(state tls.ConnectionState) error {
		seen := FingerprintOf(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
		if slices.Contains(trusted, seen) {
			return nil
		}
		return &fault.Error{
			Kind: fault.Final, Code: fault.WrongHub,
			What: "the hub at " + address + " does not have the key that hub-fingerprint names",
			Why: "it shows " + string(seen) + ": it is another hub, or one that was set up anew. " +
				"No credential was sent",
			Fix: "take the address and the fingerprint from `wgjoin hub user-data` on the hub",
		}
	}
	protocols := []string{"http/1.1"}
	for _, key := range trusted {
		protocols = append(protocols, key.Hint())
	}
	return &Client{address, &http.Transport{
		DialContext:         resolve.LastGood{}.Dial,
		TLSHandshakeTimeout: handshakeTimeout,
		IdleConnTimeout:     5 * time.Second, // below the hub's
		TLSClientConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, GetClientCertificate: show, VerifyConnection: verify, NextProtos: protocols,
			InsecureSkipVerify: true, //nolint:gosec // The key is pinned instead.
		},
	}}
}

// Close ends the client's connections.
func (c *Client) Close() { c.Transport.CloseIdleConnections() }

// Post asks the client's hub.
func (r Route[In, Out]) Post(ctx context.Context, c *Client, in In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := r.Call(ctx, c.Transport, "https://"+c.address, in)
	if _, known := errors.AsType[*fault.Error](err); err != nil && !known && !errors.Is(err, ErrNoRoute) {
		_, port, _ := net.SplitHostPort(c.address)
		err = &fault.Error{
			Code: fault.NoHub, What: "no answer from the hub at " + c.address, Why: err.Error(),
			Fix: "check that wgjoin-hub.service runs there, and allow TCP " + port +
				" inbound at the VPS and its provider",
		}
	}
	return out, err
}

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
	response, err := via.RoundTrip(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	reader := io.Reader(response.Body)
	if request.URL.Scheme == "https" { // The admin socket's replies, which hold backups, have no limit.
		reader = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	if body, err = io.ReadAll(reader); err != nil {
		return out, err
	}
	if response.StatusCode == http.StatusOK {
		err = json.Unmarshal(body, &out)
		return out, err
	}
	if response.StatusCode == http.StatusNotFound {
		return out, ErrNoRoute
	}
	var refusal fault.Error
	if json.Unmarshal(body, &refusal) != nil || refusal.What == "" {
		return out, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return out, &refusal
}

var hostForm = lazy.Regexp(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9.])?$`)

// ParseHost reads a DNS name or an IP address.
func ParseHost(text string) (string, error) {
	text = strings.ToLower(strings.Trim(text, "[]"))
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" && !addr.IsUnspecified() {
		return addr.String(), nil
	}
	if !hostForm().MatchString(text) || strings.Trim(text, "0123456789.") == "" {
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
	if host, err = ParseHost(host); err != nil || portErr != nil || number == 0 {
		return "", errors.New("is not host or host:port, such as vps.example.com:51820")
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
