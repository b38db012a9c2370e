package protocol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// How a client chooses among several hubs, or among the addresses of one.

const (
	// A call that has had no answer for suspectAfter makes sure that its hub still takes connections. aliveLimit
	// leaves room for one lost packet.
	suspectAfter = time.Second
	aliveLimit   = 1500 * time.Millisecond
	// othersLimit is how long the other hubs get to take a connection, once one has refused.
	othersLimit = 2500 * time.Millisecond
)

// Hubs says where a client looks for a hub.
type Hubs struct {
	// Addresses are host:port, in the order in which they are tried.
	Addresses []string
	// Heard, if set, gives further addresses. It is called only when the others are slow to answer.
	Heard func() []string
	// Named are those that an error names.
	Named []string
	// Several says that the addresses are not all one hub's.
	Several  bool
	LastGood resolve.LastGood
}

// Way is how a hub was reached: by one of the addresses that the client was given, which led to At.
type Way struct {
	Address string
	At      netip.AddrPort
}

// InUse returns the way to the hub that the client last connected to, and which it asks first. It is zero until then.
func (c *Client) InUse() Way { return *cmp.Or(c.inUse.Load(), &Way{}) }

// passedOver holds the addresses that one call has asked in vain. A dial finds them in its context.
type passedOver struct{}

// failOver makes a call to one hub after another, for as long as they cannot serve it.
func (c *Client) failOver(ctx context.Context, watched bool, call func(context.Context) error) (cause error) {
	for asked := []netip.AddrPort(nil); ; c.Close() {
		at, err := c.callOne(context.WithValue(ctx, passedOver{}, asked), watched, call)
		_, refused := errors.AsType[*fault.Error](err)
		unable := fault.Has(err, NoQuorum, Unavailable)
		switch {
		case !at.IsValid(): // No other takes a connection.
			return cmp.Or(cause, err)
		case err == nil, refused && !unable:
			return err
		case cause == nil, unable && !fault.Has(cause, NoQuorum, Unavailable):
			cause = err
		}
		asked = append(slices.Clip(asked), at)
		if ctx.Err() != nil {
			return cause
		}
	}
}

var errDied = errors.New("it has stopped taking connections")

// callOne returns where the call went, or zero if it got no connection. If the hub of a watched call loses its power,
// the call ends soon, though TCP would not notice for minutes.
func (c *Client) callOne(ctx context.Context, watched bool, call func(context.Context) error) (
	at netip.AddrPort, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err = call(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		remote, _ := netip.ParseAddrPort(got.Conn.RemoteAddr().String()) // It is TCP.
		at = remote
		if watched {
			go c.watch(ctx, remote, cancel)
		}
	}}))
	return at, err
}

func (c *Client) watch(ctx context.Context, at netip.AddrPort, abandon context.CancelCauseFunc) {
	for pause := suspectAfter; retry.Sleep(ctx, pause); pause += suspectAfter {
		limited, cancel := context.WithTimeout(ctx, aliveLimit)
		conn, err := c.Transport.DialContext(limited, "tcp", at.String())
		cancel()
		if err != nil {
			abandon(errDied)
			return
		}
		_ = conn.Close()
	}
}

// dialing is one search for a hub. It tries no address twice, whichever names lead to it.
type dialing struct {
	*Client
	mu    sync.Mutex
	tried []netip.AddrPort
	// wrongHub says more than that another address is dead.
	wrongHub error
}

type connection struct {
	*tls.Conn
	Way
}

func (c connection) discard() { _ = c.Close() }

// dial returns a connection to the first hub that completes a handshake.
func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	asked, _ := ctx.Value(passedOver{}).([]netip.AddrPort)
	if len(asked) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, othersLimit)
		defer cancel()
	}
	d := &dialing{Client: c, tried: slices.Clone(asked)}
	var searches []func(context.Context) (connection, error)
	if way := c.InUse(); way.At.IsValid() {
		searches = append(searches, func(ctx context.Context) (connection, error) { return d.connect(ctx, way) })
	}
	for _, address := range c.hubs.Addresses {
		searches = append(searches, func(ctx context.Context) (connection, error) { return d.lookUp(ctx, address) })
	}
	searches = append(searches, d.whereHeard)
	search := func(ctx context.Context, each func(context.Context) (connection, error)) (connection, error) {
		return each(ctx)
	}
	found, err := retry.Race(ctx, searches, search, connection.discard)
	if err != nil {
		return nil, cmp.Or(d.wrongHub, err)
	}
	c.inUse.Store(&found.Way)
	return found.Conn, nil
}

var errTried = errors.New("no address is left to try")

func (d *dialing) whereHeard(ctx context.Context) (connection, error) {
	if d.hubs.Heard != nil {
		if heard := d.hubs.Heard(); len(heard) > 0 {
			return retry.Race(ctx, heard, d.lookUp, connection.discard)
		}
	}
	return connection{}, errTried
}

func (d *dialing) lookUp(ctx context.Context, address string) (connection, error) {
	found, err := d.hubs.LastGood.Endpoints(ctx, address)
	if err != nil {
		return connection{}, err
	}
	return retry.Race(ctx, found, func(ctx context.Context, at netip.AddrPort) (connection, error) {
		return d.connect(ctx, Way{address, at})
	}, connection.discard)
}

func (d *dialing) connect(ctx context.Context, way Way) (none connection, _ error) {
	d.mu.Lock()
	tried := slices.Contains(d.tried, way.At)
	d.tried = append(d.tried, way.At)
	d.mu.Unlock()
	if tried {
		return none, errTried
	}
	plain, err := d.Transport.DialContext(ctx, "tcp", way.At.String())
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	config := d.Transport.TLSClientConfig.Clone()
	config.ServerName, _, _ = net.SplitHostPort(way.Address)
	conn := tls.Client(plain, config)
	err = conn.HandshakeContext(ctx)
	if err == nil {
		return connection{conn, way}, nil
	}
	_ = plain.Close()
	if seen, wrong := errors.AsType[wrongKey](err); wrong {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.wrongHub = cmp.Or(d.wrongHub, seen.at(way.Address))
	}
	return none, fmt.Errorf("TLS handshake: %w", err)
}
