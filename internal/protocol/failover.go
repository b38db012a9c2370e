package protocol

import (
	"context"
	"errors"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	// suspectAfter is how long a watched call waits before it checks that its hub still takes connections.
	suspectAfter = time.Second
	// aliveLimit is how long that check may take. It leaves room for one lost packet.
	aliveLimit = 1500 * time.Millisecond
)

var errHubDied = errors.New("it has stopped taking connections")

// failedKey is the context key of the addresses that one call has asked in vain. http.Transport has no other way to
// pass them to a dial.
type failedKey struct{}

// failOver makes a call to one hub after another, for as long as they cannot serve it.
func (c *Client) failOver(ctx context.Context, watched bool, call func(context.Context) error) error {
	var failed []netip.AddrPort
	var cause error
	for {
		at, err := c.callOne(context.WithValue(ctx, failedKey{}, failed), watched, call)
		if err == nil {
			return nil
		}
		if !at.IsValid() { // No hub that is left takes a connection.
			if cause != nil {
				return cause
			}
			return err
		}
		if isFault(err) && !cannotServe(err) { // Every hub would refuse alike.
			return err
		}

		if cause == nil || weight(err) > weight(cause) {
			cause = err
		}
		if ctx.Err() != nil {
			return cause
		}
		failed = append(slices.Clip(failed), at)
		c.Close()
	}
}

// cannotServe includes the protocol, since servers are upgraded one by one.
func cannotServe(err error) bool { return weight(err) > 0 }

// weight ranks the failures of several hubs, of which the caller is told one. A hub's own account says more than a
// broken connection, and one that may serve soon keeps the caller from giving up.
func weight(err error) int {
	switch {
	case fault.Has(err, NoQuorum, Unavailable):
		return 2
	case fault.Has(err, WrongProtocol):
		return 1
	default:
		return 0
	}
}

// callOne returns where the call went, or zero if it got no connection. If the hub of a watched call loses its power,
// the call ends soon, though TCP would not notice for minutes.
func (c *Client) callOne(ctx context.Context, watched bool, call func(context.Context) error) (netip.AddrPort, error) {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)

	var at netip.AddrPort
	trace := &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			at, _ = netip.ParseAddrPort(got.Conn.RemoteAddr().String()) // A TCP address always parses.
			if watched {
				go c.watch(ctx, at, abandon)
			}
		},
	}
	err := call(httptrace.WithClientTrace(ctx, trace))
	return at, err
}

// watch abandons a call once its hub takes no new connection. It checks ever more rarely, to spare a hub that is slow.
func (c *Client) watch(ctx context.Context, at netip.AddrPort, abandon context.CancelCauseFunc) {
	pause := suspectAfter
	for retry.Sleep(ctx, pause) {
		if !c.takesConnections(ctx, at) {
			abandon(errHubDied)
			return
		}
		pause += suspectAfter
	}
}

// takesConnections dials as the client's calls do, which a caller may have changed.
func (c *Client) takesConnections(ctx context.Context, at netip.AddrPort) bool {
	ctx, cancel := context.WithTimeout(ctx, aliveLimit)
	defer cancel()

	return pathprobe.TCPWith(ctx, c.Transport.DialContext, at.String()).Accepted()
}
