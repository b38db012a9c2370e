package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// The listener faces the internet, and a whole Auto Scaling group may stand behind one address.
// So only failures count against a source, and known keys and good invites pass whatever it has done.
const (
	maxBody           = 32 << 10
	maxHeader         = 4 << 10
	readTimeout       = 10 * time.Second
	workTimeout       = 25 * time.Second
	idleTimeout       = 10 * time.Second
	stsPerSecond      = 100
	stsBurst          = 1000
	failuresPerSecond = 1
	failureBurst      = 50
	maxSources        = 10000
)

var errSlowDown = &fault.Error{
	Code: protocol.SlowDown,
	What: "the hub has had too many failed requests from this address, or is too busy",
	Fix:  "see why on the hub: wgjoin hub nodes",
}

// limits is ready to use as its zero value.
type limits struct {
	mu       sync.Mutex
	failures map[netip.Prefix]*rate.Limiter
	sts      *rate.Limiter
}

// sourceOf counts an IPv6 /64 as one, since a single machine has that many addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix
}

func remoteAddr(text string) netip.Addr {
	remote, _ := netip.ParseAddrPort(text)
	return remote.Addr().Unmap().WithZone("")
}

// failed counts a failure, and reports whether its source is within its allowance.
func (l *limits) failed(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := sourceOf(addr)
	if l.failures[source] == nil {
		if l.failures == nil || len(l.failures) == maxSources {
			l.failures = map[netip.Prefix]*rate.Limiter{}
		}
		l.failures[source] = rate.NewLimiter(failuresPerSecond, failureBurst)
	}
	return l.failures[source].AllowN(now, 1)
}

func (l *limits) mayAskSTS(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sts == nil {
		l.sts = rate.NewLimiter(stsPerSecond, stsBurst)
	}
	failures := l.failures[sourceOf(addr)]
	return (failures == nil || failures.TokensAt(now) >= 1) && l.sts.AllowN(now, 1)
}

const (
	maxConnections = 2048
	maxPerSource   = 512
)

// connections bounds what is open. When a limit is reached it closes the oldest connection that is
// not being answered, never the new one, so that idle and slow ones cannot keep a worker out.
type connections struct {
	mu       sync.Mutex
	bySource map[netip.Prefix][]net.Conn // oldest first
	// working holds every open connection, and whether its request has been read and is being answered.
	working map[net.Conn]bool
}

func connectionSource(conn net.Conn) netip.Prefix {
	return sourceOf(remoteAddr(conn.RemoteAddr().String()))
}

// track is the server's ConnState hook.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.working == nil {
		c.working, c.bySource = map[net.Conn]bool{}, map[netip.Prefix][]net.Conn{}
	}
	switch state {
	case http.StateNew:
		source := connectionSource(conn)
		c.working[conn], c.bySource[source] = false, append(c.bySource[source], conn)
		if len(c.bySource[source]) > maxPerSource {
			c.evict(source)
		} else if len(c.working) > maxConnections {
			c.evict(c.fullest(), source)
		}
	case http.StateClosed:
		c.forget(conn)
	default:
	}
}

func (c *connections) fullest() (fullest netip.Prefix) {
	for source, open := range c.bySource {
		if len(open) > len(c.bySource[fullest]) {
			fullest = source
		}
	}
	return fullest
}

// evict closes one connection, from the first of these sources that has one to spare.
func (c *connections) evict(sources ...netip.Prefix) {
	for _, source := range sources {
		for _, conn := range c.bySource[source] {
			if !c.working[conn] {
				c.forget(conn)
				go conn.Close() // A TLS close can wait for the other end.
				return
			}
		}
	}
}

func (c *connections) forget(conn net.Conn) {
	source := connectionSource(conn)
	delete(c.working, conn)
	c.bySource[source] = slices.DeleteFunc(c.bySource[source], func(open net.Conn) bool { return open == conn })
	if len(c.bySource[source]) == 0 {
		delete(c.bySource, source)
	}
}

type connectionKey struct{}

// attach is the server's ConnContext hook.
func (*connections) attach(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

// protect keeps the connection of a request open until done is called.
func (c *connections) protect(ctx context.Context) (done func()) {
	conn, _ := ctx.Value(connectionKey{}).(net.Conn)
	set := func(working bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, open := c.working[conn]; open {
			c.working[conn] = working
		}
	}
	set(true)
	return func() { set(false) }
}
