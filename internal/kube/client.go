// Package kube is a small client for a k3s server's port: its supervisor and
// the Kubernetes API behind it. It stands in for client-go, whose few calls
// that we would use cost several megabytes of binary.
package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	// maxReply is above the 1.5 MiB that one object may have. Lists are not held whole.
	maxReply = 4 << 20
	// maxConnections bounds a burst of joins. There is no limit on the rate.
	maxConnections = 32
	requestTimeout = 10 * time.Second
)

// Credentials are what a client proves itself with. Either or both may be empty.
type Credentials struct {
	Certificate *tls.Certificate
	// Authorization is the value of the header of that name.
	Authorization secret.Text
}

// Client talks to one server, never through a proxy.
type Client struct {
	server      *url.URL
	credentials Credentials
	transport   *http.Transport
	ahead       atomic.Int64

	mu         sync.Mutex
	roots      *x509.CertPool
	unverified [][]*x509.Certificate // chains of the connections made before Trust
}

// New returns a client that may only call CACerts until Trust has been called.
func New(server *url.URL, credentials Credentials) *Client {
	c := &Client{server: server, credentials: credentials}
	config := &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection and Trust do the verifying.
		VerifyConnection:   c.verifyConnection,
		MinVersion:         tls.VersionTLS12,
	}
	if credentials.Certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return credentials.Certificate, nil
		}
	}
	c.transport = &http.Transport{TLSClientConfig: config, TLSHandshakeTimeout: requestTimeout, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections}
	return c
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// CACerts fetches the server's CA bundle, sending no token.
func (c *Client) CACerts(ctx context.Context) (bundle []byte, err error) {
	err = c.send(ctx, http.MethodGet, "/cacerts", http.Header{}, nil, readInto(&bundle))
	return bundle, err
}

// Get reads a path with the client's credentials. [Code] gives the status of a reply other than 2xx.
func (c *Client) Get(ctx context.Context, path string, header http.Header) ([]byte, error) {
	return c.call(ctx, http.MethodGet, path, header, nil)
}

// Write sends JSON. For PATCH it is a merge patch.
func (c *Client) Write(ctx context.Context, method, path string, body []byte) error {
	contentType := "application/json"
	if method == http.MethodPatch {
		contentType = "application/merge-patch+json"
	}
	_, err := c.call(ctx, method, path, http.Header{"Content-Type": {contentType}}, body)
	return err
}

// Delete removes an object, if uid is empty or is the object's. One that is gone, or has another UID, is no error.
func (c *Client) Delete(ctx context.Context, path, uid string) error {
	var options []byte
	if uid != "" {
		options = fmt.Appendf(nil, `{"preconditions": {"uid": %q}}`, uid)
	}
	if err := c.Write(ctx, http.MethodDelete, path, options); Code(err) != http.StatusNotFound && Code(err) != http.StatusConflict {
		return err
	}
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, header http.Header, body []byte) (reply []byte, err error) {
	if header, err = c.authorize(header); err == nil {
		err = c.send(ctx, method, path, header, body, readInto(&reply))
	}
	return reply, err
}

// stream is Get for a reply that is too large to hold.
func (c *Client) stream(ctx context.Context, path string, use func(*json.Decoder) error) error {
	header, err := c.authorize(nil)
	if err != nil {
		return err
	}
	return c.send(ctx, http.MethodGet, path, header, nil, func(body io.Reader) error {
		if err := use(json.NewDecoder(body)); err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, body) // Only a reply that was read to its end leaves its connection open.
		return nil
	})
}

func readInto(reply *[]byte) func(io.Reader) error {
	return func(body io.Reader) (err error) {
		*reply, err = io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxReply))
		return err
	}
}

func (c *Client) authorize(header http.Header) (http.Header, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.roots == nil {
		return nil, errors.New("refusing to send credentials to a server that is not verified")
	}
	if header = header.Clone(); header == nil {
		header = http.Header{}
	}
	if value := c.credentials.Authorization.Reveal(); value != "" {
		header.Set("Authorization", value)
	}
	return header, nil
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, content []byte, use func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.server.String()+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header = header
	request.Header.Set("User-Agent", "wgjoin")
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.ahead.Store(int64(time.Until(date)))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return use(response.Body)
	}
	var body []byte
	var status struct{ Message string }
	if readInto(&body)(response.Body) == nil {
		_ = json.Unmarshal(body, &status) // Not every refusal is a Status object.
	}
	return &statusError{Path: path, Code: response.StatusCode, Message: status.Message}
}

// Ahead returns how far the server's clock was ahead of ours in its last reply, to a second.
func (c *Client) Ahead() time.Duration { return time.Duration(c.ahead.Load()) }

// statusError is a refusal by the server.
type statusError struct {
	Path    string
	Code    int
	Message string
}

func (e *statusError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("%s: HTTP %d", e.Path, e.Code)
	}
	return fmt.Sprintf("%s: HTTP %d, %.200q", e.Path, e.Code, e.Message)
}

// Code returns the HTTP status of a refusal, or 0 for any other error.
func Code(err error) int {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.Code
	}
	return 0
}
