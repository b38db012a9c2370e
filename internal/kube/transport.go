package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	// maxConnections bounds a burst of joins. There is no limit on the rate.
	maxConnections = 32
	maxBundle      = 4 << 20
)

// ErrNoCA means that what should be a CA bundle is none.
var ErrNoCA = errors.New("the CA bundle holds no certificate")

// Credentials are what a client proves itself with. Either or both may be empty.
type Credentials struct {
	Certificate *tls.Certificate
	// Authorization is the value of the header of that name.
	Authorization secret.Text
}

// transport follows k3s's way into a cluster, in which the CA is fetched from the server and checked against a
// hash. It sends no token before that, and uses no proxy.
type transport struct {
	server        *url.URL
	authorization secret.Text
	http          *http.Transport

	mu         sync.Mutex
	roots      *x509.CertPool
	unverified [][]*x509.Certificate // chains of the connections made before Trust
}

func newTransport(server *url.URL, credentials Credentials) *transport {
	t := &transport{server: server, authorization: credentials.Authorization}
	config := &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection and Trust do the verifying.
		VerifyConnection:   t.verifyConnection,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return cmp.Or(credentials.Certificate, &tls.Certificate{}), nil
		},
	}
	t.http = &http.Transport{TLSClientConfig: config, TLSHandshakeTimeout: requestTimeout, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections}
	return t
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	verified := t.roots != nil
	t.mu.Unlock()
	if !verified {
		return nil, errors.New("refusing to send credentials to a server that is not verified")
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "wgjoin")
	if value := t.authorization.Reveal(); value != "" {
		request.Header.Set("Authorization", value)
	}
	return t.http.RoundTrip(request)
}

// CACerts fetches the server's CA bundle, sending no token. It also returns the server's time, or else ours.
func (c *Client) CACerts(ctx context.Context) (bundle []byte, date time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.transport.server.String()+"/cacerts", nil)
	if err != nil {
		return nil, date, err
	}
	response, err := c.transport.http.RoundTrip(request)
	if err != nil {
		return nil, date, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		status := metav1.Status{Code: int32(code), Message: fmt.Sprint("/cacerts: HTTP ", code)}
		return nil, date, &apierrors.StatusError{ErrStatus: status}
	}
	date, _ = http.ParseTime(response.Header.Get("Date"))
	bundle, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBundle))
	return bundle, cmp.Or(date, time.Now()), err
}

// Trust makes bundle the client's CA. It also verifies the connection that
// fetched the bundle, which saves the round trips of making another.
func (c *Client) Trust(bundle []byte) error {
	t, roots := c.transport, x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return ErrNoCA
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, chain := range t.unverified {
		if err := t.verify(roots, chain); err != nil {
			return err
		}
	}
	t.roots, t.unverified = roots, nil
	return nil
}

func (t *transport) verifyConnection(state tls.ConnectionState) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.roots == nil {
		t.unverified = append(t.unverified, state.PeerCertificates)
		return nil
	}
	return t.verify(t.roots, state.PeerCertificates)
}

func (t *transport) verify(roots *x509.CertPool, chain []*x509.Certificate) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: t.server.Hostname()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
