package imds

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	sdkretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	sdk "github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	defaultEndpoint = "http://169.254.169.254"
	userDataPath    = "user-data"
	// maxReply is four times EC2's limit for user data, which is the longest value that wgjoin reads.
	maxReply   = 64 << 10
	maxHeaders = 8 << 10
	// readTimeout limits the reading of one path, with its token and its retry. IMDS answers from the same host within
	// milliseconds, but drops packets when it is throttled. After one second TCP would first send again.
	readTimeout = time.Second
	// retryPause is short, because the SDK lets no other read go ahead while it waits to ask for a token again.
	retryPause = 5 * time.Millisecond
	// More connections than maxConnections cost more to open than they save.
	maxConnections = 3
)

// client is the SDK's client, which gets and renews the token and retries. It is set up to use no IMDSv1, no proxy and
// no redirect, and to ignore the SDK's environment variables.
type client struct {
	endpoint  string
	sdk       *sdk.Client
	transport *http.Transport
	// tokenAnswered says that a request for a token has had a reply.
	tokenAnswered atomic.Bool
}

func newClient(endpoint string) *client {
	if endpoint == "" {
		endpoint = defaultEndpoint
	}
	c := &client{
		endpoint: endpoint,
		transport: &http.Transport{
			Proxy:                  nil,
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxHeaders,
			MaxConnsPerHost:        maxConnections,
			MaxIdleConnsPerHost:    maxConnections,
		},
	}
	c.sdk = sdk.New(sdk.Options{
		Endpoint:                 endpoint,
		ClientEnableState:        sdk.ClientEnabled,
		EnableFallback:           aws.FalseTernary,
		HTTPClient:               &http.Client{Transport: c.transport, CheckRedirect: refuseRedirect},
		Retryer:                  sdkretry.NewStandard(retryOnce),
		DisableDefaultMaxBackoff: true,
		APIOptions:               []func(*middleware.Stack) error{c.addMiddleware},
	})
	return c
}

func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// retryOnce gives each request a second try. That is how the SDK replaces a token which IMDS has refused, as IMDS does
// after a stop or a hibernation. The retry quota is off, so that a long fault cannot use that second try up.
func retryOnce(options *sdkretry.StandardOptions) {
	options.MaxAttempts = 2
	options.RateLimiter = ratelimit.None
	options.Backoff = sdkretry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return retryPause, nil })
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// addMiddleware applies to the SDK's request for a token too.
func (c *client) addMiddleware(stack *middleware.Stack) error {
	err := stack.Initialize.Add(middleware.InitializeMiddlewareFunc("ShortenError", shortenError), middleware.Before)
	if err != nil {
		return err
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("CheckReply", c.checkReply), middleware.After)
}

// checkReply sees each reply before the SDK reads its body, which the SDK would do without a limit.
func (c *client) checkReply(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
	middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	if err != nil {
		return out, metadata, err
	}
	reply, ok := out.RawResponse.(*smithyhttp.Response)
	if !ok {
		return out, metadata, fmt.Errorf("the SDK gives a reply of type %T", out.RawResponse)
	}

	forToken := reply.Request.Method == http.MethodPut
	if forToken {
		c.tokenAnswered.Store(true)
	}
	reply.Body = http.MaxBytesReader(nil, reply.Body, maxReply)
	if reply.StatusCode != http.StatusOK {
		// Most polls end in a 404. Reading its body keeps the connection for the next poll.
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
		return out, metadata, statusError{code: reply.StatusCode, forToken: forToken}
	}
	return out, metadata, nil
}

// get reads a path under meta-data/, or the user data.
func (c *client) get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	body, err := c.open(ctx, path)
	if err != nil {
		if ctx.Err() != nil {
			return nil, errNoReply
		}
		return nil, shortCause(err)
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (c *client) open(ctx context.Context, path string) (io.ReadCloser, error) {
	if path == userDataPath {
		reply, err := c.sdk.GetUserData(ctx, nil)
		if err != nil {
			return nil, err
		}
		return reply.Content, nil
	}

	reply, err := c.sdk.GetMetadata(ctx, &sdk.GetMetadataInput{Path: path})
	if err != nil {
		return nil, err
	}
	return reply.Content, nil
}

// getText reads a value that must have a certain form.
func (c *client) getText(ctx context.Context, path string, valid func(string) bool) (string, error) {
	body, err := c.get(ctx, path)
	if err != nil {
		return "", err
	}
	return parseText(body, valid)
}

func parseText(body []byte, valid func(string) bool) (string, error) {
	text := strings.TrimSpace(string(body))
	if !valid(text) {
		return "", malformed(text)
	}
	return text, nil
}

func malformed(value string) error {
	if value == "" {
		return errEmpty
	}
	return fmt.Errorf("%.40q is not a value that EC2 gives", value)
}

// field is a path to read, and what to do with its value.
type field struct {
	path string
	// optional makes a 404 mean that there is no such value. parse is then not called.
	optional bool
	parse    func(body []byte) error
}

// textField returns the required field that stores a value of a certain form in target.
func textField(path string, valid func(string) bool, target *string) field {
	return field{path: path, parse: func(body []byte) (err error) {
		*target, err = parseText(body, valid)
		return err
	}}
}

// readFields reads concurrently. It reports the first failure in the list, so that a fault always gives one message.
func (c *client) readFields(ctx context.Context, fields ...field) error {
	failures := make([]error, len(fields))
	var reads sync.WaitGroup
	for i, f := range fields {
		reads.Go(func() { failures[i] = c.readField(ctx, f) })
	}
	reads.Wait()

	for i, err := range failures {
		if err != nil {
			return fmt.Errorf("%s: %w", fields[i].path, err)
		}
	}
	return nil
}

func (c *client) readField(ctx context.Context, f field) error {
	body, err := c.get(ctx, f.path)
	if f.optional && isNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.parse(body)
}
