package imds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
)

const (
	defaultEndpoint = "http://169.254.169.254"
	userDataPath    = "user-data"
	// maxReply is four times EC2's limit for user data, the longest thing that we read.
	maxReply = 64 << 10
	// IMDS answers from the same host within milliseconds, but drops packets when
	// throttled. One second is when TCP would first send again.
	requestTimeout = time.Second
)

var errNotFound = errors.New("HTTP 404")

// client is the SDK's, less its defaults: no IMDSv1, no proxy, no redirects,
// no endless replies, and no retries beneath our own.
type client struct {
	endpoint  string
	sdk       *sdk.Client
	transport *http.Transport
}

func newClient(endpoint string) *client {
	c := &client{
		endpoint:  cmp.Or(endpoint, defaultEndpoint),
		transport: &http.Transport{Proxy: nil, DisableCompression: true, MaxIdleConnsPerHost: 8, MaxResponseHeaderBytes: 8 << 10},
	}
	c.sdk = sdk.New(sdk.Options{
		Endpoint:          c.endpoint,
		HTTPClient:        c,
		Retryer:           aws.NopRetryer{},
		EnableFallback:    aws.FalseTernary,
		ClientEnableState: sdk.ClientEnabled,
	})
	return c
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// causeKey holds, in a request's context, where Do puts the plain cause of a failure. The SDK's errors bury it.
type causeKey struct{}

// Do is the SDK's way to the network. Calling the transport directly is what rules out redirects.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	cause := err
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		cause = opErr.Err
	}
	switch {
	case err != nil:
	case response.StatusCode == http.StatusOK:
	case request.Method == http.MethodPut: // A 404 here must never read as "there is no such value".
		cause = fmt.Errorf("the request for an IMDSv2 token got HTTP %d", response.StatusCode)
	case response.StatusCode == http.StatusNotFound:
		cause = errNotFound
	default:
		cause = fmt.Errorf("HTTP %d", response.StatusCode)
	}
	if slot, ok := request.Context().Value(causeKey{}).(*error); ok {
		*slot = cause
	}
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	return response, nil
}

// get reads a path under meta-data/, or the user data.
func (c *client) get(ctx context.Context, path string) ([]byte, error) {
	var cause error
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, causeKey{}, &cause), requestTimeout)
	defer cancel()
	body, err := c.read(ctx, path)
	_, tooLong := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLong:
		return nil, fmt.Errorf("the reply is longer than %d KiB", maxReply>>10)
	case err != nil && ctx.Err() != nil:
		return nil, errors.New("no reply in time")
	case cause != nil:
		return nil, cause
	}
	return body, err
}

func (c *client) read(ctx context.Context, path string) ([]byte, error) {
	var body io.ReadCloser
	if path == userDataPath {
		out, err := c.sdk.GetUserData(ctx, nil)
		if err != nil {
			return nil, err
		}
		body = out.Content
	} else {
		out, err := c.sdk.GetMetadata(ctx, &sdk.GetMetadataInput{Path: path})
		if err != nil {
			return nil, err
		}
		body = out.Content
	}
	defer body.Close()
	return io.ReadAll(body)
}
