package imds

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	sdkretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/wgjoin/wgjoin/internal/fault"
)

var (
	errNoReply = errors.New("no reply in time")
	errEmpty   = errors.New("the reply is empty")
	errTooLong = fmt.Errorf("the reply is longer than %d KiB", maxReply>>10)
)

// statusError is a reply other than 200.
type statusError struct {
	code     int
	forToken bool
}

func (e statusError) Error() string {
	if e.forToken {
		return fmt.Sprintf("the request for an IMDSv2 token got HTTP %d", e.code)
	}
	return fmt.Sprintf("HTTP %d", e.code)
}

// HTTPStatusCode lets the SDK's retryer judge the error.
func (e statusError) HTTPStatusCode() int { return e.code }

// isNotFound reports whether IMDS has said that there is no such value. A 404 for a token says no such thing.
func isNotFound(err error) bool { return errors.Is(err, statusError{code: http.StatusNotFound}) }

// shortenError is a middleware, because the SDK passes the failure to get a token on only as text.
func shortenError(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (
	middleware.InitializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	if err != nil {
		return out, metadata, shortCause(err)
	}
	return out, metadata, nil
}

// tokenOperation precedes the cause in the SDK's text for a failure to get a token.
const tokenOperation = "getToken, "

// shortCause drops what the SDK and net/http say around a cause: the operation, the attempts and the URL.
func shortCause(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errTooLong
	}
	if attempts, ok := errors.AsType[*sdkretry.MaxAttemptsError](err); ok {
		return attempts.Err
	}
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		return operation.Err
	}
	if _, cause, ok := strings.Cut(err.Error(), tokenOperation); ok {
		return errors.New(cause)
	}
	return err
}

// explain adds the remedy to a failure.
func (c *client) explain(ctx context.Context, err error) error {
	failure := fault.Wrap(err, "no usable answer from IMDS at "+c.endpoint,
		"check that the instance's metadata options enable the endpoint; "+
			"if this machine is not on EC2, set cloud: none")
	failure.Code = fault.NoIMDS

	if errors.Is(err, errNoReply) && !c.tokenAnswered.Load() && c.refusesABadToken(ctx) {
		failure.Why = "it answers, but its reply with a token never arrives: " +
			"this is more hops away than the hop limit allows, as in a container"
		failure.Fix = "run wgjoin in the host's network, or: " +
			"aws ec2 modify-instance-metadata-options --instance-id ID --http-put-response-hop-limit 2"
	}
	return failure
}

// refusesABadToken reports whether IMDS answers 401 to a wrong token. The hop limit does not apply to that reply. The
// request has a token, because a request without any would be IMDSv1.
func (c *client) refusesABadToken(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout/2)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint+"/latest/meta-data/", nil)
	if err != nil {
		return false
	}
	request.Header.Set("X-aws-ec2-metadata-token", "none")

	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusUnauthorized
}
