// Package kube talks to a k3s server's port: its supervisor, and the Kubernetes API behind it.
//
// A [Client] is the connection. Its methods, such as [Client.Nodes] and [Client.Tokens], each give one part of the API.
package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	requestTimeout = 10 * time.Second
	// maxConnections bounds a burst of joins. There is no limit on the rate.
	maxConnections = 32
	// fieldManager is wgjoin's name in an object's managed fields, and its user agent.
	fieldManager = "wgjoin"
)

// forceApply takes over the fields that another manager has set.
var forceApply = metav1.ApplyOptions{FieldManager: fieldManager, Force: true}

// ErrNoCA means that the data given as a CA bundle has no certificate in it.
var ErrNoCA = errors.New("the CA bundle holds no certificate")

// Credentials are what a client proves itself with. Either or both may be empty.
type Credentials struct {
	Certificate *tls.Certificate
	// Authorization is the value of the header of that name.
	Authorization secret.Text
}

// Client talks to one server. It uses no proxy, and follows no redirect.
type Client struct {
	server    *url.URL
	transport *transport
	clientset *kubernetes.Clientset
	dynamic   *dynamic.DynamicClient
}

// New returns a client that trusts only the CA in bundle.
func New(server *url.URL, bundle []byte, credentials Credentials) (*Client, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(bundle) {
		return nil, ErrNoCA
	}
	if credentials.Certificate != nil {
		// The certificate is shown even if it is another cluster's, so that the server can answer with 401.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return credentials.Certificate, nil
		}
	}
	connections := &http.Transport{
		TLSClientConfig:     config,
		TLSHandshakeTimeout: requestTimeout,
		IdleConnTimeout:     time.Minute,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
	}
	return newClient(server, &transport{connections: connections, authorization: credentials.Authorization})
}

func newClient(server *url.URL, via *transport) (*Client, error) {
	config := restConfig(server)
	client := httpClient(via, requestTimeout)
	clientset, err := kubernetes.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	return &Client{server: server, transport: via, clientset: clientset, dynamic: dynamicClient}, nil
}

func restConfig(server *url.URL) *rest.Config {
	return &rest.Config{
		Host:           server.String(),
		QPS:            -1, // No limit on the rate.
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
		WarningHandler: rest.NoWarnings{},
	}
}

// httpClient takes a timeout of zero for a watch, which has no end.
func httpClient(via http.RoundTripper, timeout time.Duration) *http.Client {
	return &http.Client{
		Transport: via,
		Timeout:   timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error {
			return http.ErrUseLastResponse
		},
	}
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.connections.CloseIdleConnections() }

// transport adds wgjoin's headers to each request, and has each write sent only once.
type transport struct {
	connections   *http.Transport
	authorization secret.Text
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", fieldManager)
	if value := t.authorization.Reveal(); value != "" {
		request.Header.Set("Authorization", value)
	}
	response, err := t.connections.RoundTrip(request)
	if err == nil && request.Method != http.MethodGet {
		// client-go would send the write again. If the first had been saved, the caller would take that for a conflict.
		response.Header.Del("Retry-After")
	}
	return response, err
}

// Latest returns the client of the moment. It is the transport for work that outlives any one certificate.
type Latest func() (*Client, error)

// RoundTrip sends a request to the latest client's server, whichever host the request names.
func (latest Latest) RoundTrip(request *http.Request) (*http.Response, error) {
	client, err := latest()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme = client.server.Scheme
	request.URL.Host = client.server.Host
	request.Host = client.server.Host
	return client.transport.RoundTrip(request)
}

// quiet keeps client-go's own logging out of ours: every failure also comes back as an error.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }
