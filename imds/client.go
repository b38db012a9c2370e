package imds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const (
	defaultEndpoint = "http://169.254.169.254"
	userDataPath    = "user-data"
	// maxReply is four times EC2's limit for user data, the longest thing that we read.
	maxReply = 64 << 10
	// IMDS answers from the same host within milliseconds, but drops packets when
	// throttled. One second is when TCP would first send again.
	requestTimeout = time.Second
	// More connections than this cost more to open than they save.
	maxConnections = 3
)

var (
	errNotFound = errors.New("HTTP 404")
	errBadToken = errors.New("HTTP 401")
	errNoReply  = errors.New("no reply in time")
)

// client wraps the SDK's client and turns off its defaults: it uses no IMDSv1 and no proxy,
// follows no redirect, limits the size of a reply, and leaves retries to the caller.
type client struct {
	endpoint  string
	sdk       atomic.Pointer[sdk.Client]
	transport *http.Transport
	// hadToken says that a request for a token has been answered.
	hadToken atomic.Bool
}

func newClient(endpoint string) *client {
	c := &client{
		endpoint: cmp.Or(endpoint, defaultEndpoint),
		transport: &http.Transport{
			Proxy: nil, DisableCompression: true, MaxResponseHeaderBytes: 8 << 10,
			MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections,
		},
	}
	c.sdk.Store(c.newSDK())
	return c
}

// newSDK returns a client that has no token yet.
func (c *client) newSDK() *sdk.Client {
	return sdk.New(sdk.Options{
		Endpoint:          c.endpoint,
		HTTPClient:        c,
		Retryer:           aws.NopRetryer{},
		EnableFallback:    aws.FalseTernary,
		ClientEnableState: sdk.ClientEnabled,
	})
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// causeKey is the context key of the *error where Do stores why a request failed, which the SDK's errors hide.
type causeKey struct{}

// Do sends the SDK's requests. It calls the transport directly, so that no redirect is followed.
func (c *client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	cause := err
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		cause = opErr.Err
	}
	if err == nil && request.Method == http.MethodPut {
		c.hadToken.Store(true)
	}
	switch {
	case err != nil, response.StatusCode == http.StatusOK:
	case request.Method == http.MethodPut: // A 404 here must never read as "there is no such value".
		cause = fmt.Errorf("the request for an IMDSv2 token got HTTP %d", response.StatusCode)
	case response.StatusCode == http.StatusNotFound:
		cause = errNotFound
	case response.StatusCode == http.StatusUnauthorized:
		cause = errBadToken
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

// get reads a path under meta-data/, or the user data. After a 401 it asks once more, with a new token. The SDK
// would keep the old one until its own clock says so, which an instance that was stopped or hibernated outlives.
func (c *client) get(ctx context.Context, path string) ([]byte, error) {
	used := c.sdk.Load()
	body, err := getWith(ctx, used, path)
	if errors.Is(err, errBadToken) {
		c.sdk.CompareAndSwap(used, c.newSDK())
		return getWith(ctx, c.sdk.Load(), path)
	}
	return body, err
}

func getWith(ctx context.Context, service *sdk.Client, path string) ([]byte, error) {
	var cause error
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, causeKey{}, &cause), requestTimeout)
	defer cancel()
	body, err := fetch(ctx, service, path)
	_, tooLong := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLong:
		return nil, fmt.Errorf("the reply is longer than %d KiB", maxReply>>10)
	case err != nil && ctx.Err() != nil:
		return nil, errNoReply
	case cause != nil:
		return nil, cause
	}
	return body, err
}

func fetch(ctx context.Context, service *sdk.Client, path string) ([]byte, error) {
	var body io.ReadCloser
	if path == userDataPath {
		out, err := service.GetUserData(ctx, nil)
		if err != nil {
			return nil, err
		}
		body = out.Content
	} else {
		out, err := service.GetMetadata(ctx, &sdk.GetMetadataInput{Path: path})
		if err != nil {
			return nil, err
		}
		body = out.Content
	}
	defer body.Close()
	return io.ReadAll(body)
}

// read is a path, and what to do with its value.
type read struct {
	path     string
	optional bool
	use      func(body []byte) error
}

// readAll reads concurrently. It reports the first failure in the list, so that a fault always gives one message.
func (c *client) readAll(ctx context.Context, reads []read) error {
	errs := make([]error, len(reads))
	var group sync.WaitGroup
	for i, read := range reads {
		group.Go(func() {
			body, err := c.get(ctx, read.path)
			if err == nil {
				err = read.use(body)
			}
			if err != nil && (!read.optional || !errors.Is(err, errNotFound)) {
				errs[i] = fmt.Errorf("%s: %w", read.path, err)
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}

func (c *client) explain(ctx context.Context, err error) error {
	failure := &fault.Error{
		Code: fault.NoIMDS,
		What: "no usable answer from IMDS at " + c.endpoint,
		Why:  err.Error(),
		Fix: "check that the instance's metadata options enable the endpoint; " +
			"if this machine is not on EC2, set cloud: none",
	}
	if errors.Is(err, errNoReply) && !c.hadToken.Load() && c.refusesABadToken(ctx) {
		failure.Why = "it answers, but its reply with a token never arrives: " +
			"this is more hops away than the hop limit allows, as in a container"
		failure.Fix = "run wgjoin in the host's network, or: " +
			"aws ec2 modify-instance-metadata-options --instance-id ID --http-put-response-hop-limit 2"
	}
	return failure
}

// refusesABadToken reports whether IMDS answers 401 to a wrong token. The hop limit does not apply to that reply.
// A request with no token at all would be IMDSv1.
func (c *client) refusesABadToken(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint+"/latest/meta-data/", nil)
	if err != nil {
		return false
	}
	request.Header.Set("X-aws-ec2-metadata-token", "none")
	response, err := c.transport.RoundTrip(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusUnauthorized
}
