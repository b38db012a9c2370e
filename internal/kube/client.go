// Package kube talks to a k3s server's port: its supervisor, and the Kubernetes API behind it. It builds on client-go's
// REST client and not its clientset, which would link every API group into the binary.
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/wgjoin/wgjoin/internal/secret"
)

const (
	requestTimeout = 10 * time.Second
	// maxConnections bounds a burst of joins. There is no limit on the rate.
	maxConnections = 32
)

// ErrNoCA means that what should be a CA bundle is none.
var ErrNoCA = errors.New("the CA bundle holds no certificate")

var content = sync.OnceValue(func() rest.ClientContentConfig {
	scheme, version := runtime.NewScheme(), corev1.SchemeGroupVersion
	_ = corev1.AddToScheme(scheme) // It fails only on a type that is there already.
	scheme.AddKnownTypes(recordsVersion, &HubRecord{}, &HubRecordList{})
	metav1.AddToGroupVersion(scheme, recordsVersion)
	negotiator := runtime.NewClientNegotiator(serializer.NewCodecFactory(scheme).WithoutConversion(), version)
	return rest.ClientContentConfig{ContentType: runtime.ContentTypeJSON, GroupVersion: version, Negotiator: negotiator}
})

// Credentials are what a client proves itself with. Either or both may be empty.
type Credentials struct {
	Certificate *tls.Certificate
	// Authorization is the value of the header of that name.
	Authorization secret.Text
}

// Client talks to one server. It uses no proxy, and follows no redirect.
type Client struct {
	server        *url.URL
	authorization secret.Text
	transport     *http.Transport
}

// New returns a client that trusts only the CA in bundle.
func New(server *url.URL, bundle []byte, credentials Credentials) (*Client, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(bundle) {
		return nil, ErrNoCA
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return cmp.Or(credentials.Certificate, &tls.Certificate{}), nil // Even another cluster's, to get its 401.
	}
	return &Client{server, credentials.Authorization, &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: requestTimeout, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections,
	}}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Latest returns the client of the moment. It is the transport for work that outlives any one certificate.
type Latest func() (*Client, error)

// RoundTrip sends a request to that client's server, whichever host it names.
func (latest Latest) RoundTrip(request *http.Request) (*http.Response, error) {
	client, err := latest()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = client.server.Scheme, client.server.Host, client.server.Host
	return client.transport.RoundTrip(request)
}

func (c *Client) request(method string) *rest.Request {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: c.transport, CheckRedirect: stay}
	request := rest.NewRequestWithClient(c.server, "/api/v1", content(), client).SetHeader("User-Agent", "wgjoin")
	if value := c.authorization.Reveal(); value != "" {
		request.SetHeader("Authorization", value)
	}
	return request.Verb(method)
}

// quiet keeps client-go's own logging out of ours: every failure also comes back as an error.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// do sends a request. [Code] gives the status of a reply other than 2xx.
func do(ctx context.Context, request *rest.Request) (rest.Result, error) {
	result := request.Timeout(requestTimeout).Do(quiet(ctx))
	err := result.Error()
	if status, refused := errors.AsType[*apierrors.StatusError](err); refused {
		status.ErrStatus.Message = fmt.Sprintf("%s: HTTP %d, %.200q", request.URL().Path, Code(err), status.Error())
	}
	return result, err
}

// Code returns the HTTP status of a refusal, or 0 for any other error.
func Code(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// ignore returns nil for a refusal with one of these statuses.
func ignore(err error, codes ...int) error {
	if slices.Contains(codes, Code(err)) {
		return nil
	}
	return err
}

func read(ctx context.Context, request *rest.Request, into runtime.Object) error {
	result, err := do(ctx, request)
	if err != nil {
		return err
	}
	return result.Into(into)
}

// Get reads a path.
func (c *Client) Get(ctx context.Context, path string, header http.Header) ([]byte, error) {
	request := c.request(http.MethodGet).AbsPath(path)
	for name, values := range header {
		request.SetHeader(name, values...)
	}
	result, err := do(ctx, request)
	body, _ := result.Raw()
	return body, err
}

// Write sends body as JSON, for PATCH as a merge patch. It asks once: a disruption budget's
// refusal says to come back in 10 s, and client-go would wait for that ten times.
func Write[Body any](ctx context.Context, c *Client, method, path string, body Body) error {
	_, err := exchange(ctx, c, method, path, body)
	return err
}

// exchange is Write for a caller that wants the reply.
func exchange[Body any](ctx context.Context, c *Client, method, path string, body Body) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request := c.request(method).AbsPath(path).MaxRetries(0).SetHeader("Content-Type", runtime.ContentTypeJSON)
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", string(types.MergePatchType))
	}
	result, err := do(ctx, request.Body(data))
	reply, _ := result.Raw()
	return reply, err
}

// Delete removes an object, if uid is empty or is the object's. One that is gone, or has another UID, is no error.
func (c *Client) Delete(ctx context.Context, path, uid string) error {
	options := &metav1.DeleteOptions{}
	if uid != "" {
		options = metav1.NewPreconditionDeleteOptions(uid)
	}
	return ignore(Write(ctx, c, http.MethodDelete, path, options), http.StatusNotFound, http.StatusConflict)
}
