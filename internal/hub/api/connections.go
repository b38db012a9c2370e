package api

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	maxConnections = 2048
	maxPerSource   = 512
)

// connections bounds what is open. When a limit is reached it closes the oldest connection that is
// not being answered, never the new one, so that idle and slow ones cannot keep a worker out.
type connections struct {
	mu       sync.Mutex
	bySource map[netip.Prefix][]net.Conn // oldest first
	// working holds every open connection but those settled, and whether its request is being answered.
	working map[net.Conn]bool
	// settled are those on which members wait for news. Each member has one, which counts against no limit.
	settled map[protocol.Fingerprint]net.Conn
}

func connectionSource(conn net.Conn) netip.Prefix {
	return sourceOf(remoteAddr(conn.RemoteAddr().String()))
}

// track is the server's ConnState hook.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.working == nil {
		c.settled = map[protocol.Fingerprint]net.Conn{}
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
		if _, counted := c.working[conn]; !counted {
			maps.DeleteFunc(c.settled, func(_ protocol.Fingerprint, each net.Conn) bool { return each == conn })
		}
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

// settle takes the connection of a request for a member's one, and closes the one before.
func (c *connections) settle(ctx context.Context, member protocol.Fingerprint) {
	conn, _ := ctx.Value(connectionKey{}).(net.Conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, counted := c.working[conn]; !counted {
		return
	}
	if old := c.settled[member]; old != nil {
		go old.Close()
	}
	c.forget(conn)
	c.settled[member] = conn
}
