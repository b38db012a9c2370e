package api

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	maxConnections = 2048
	maxPerSource   = 512
)

// connection is what a request's context says of the connection that the request has come on.
type connection struct {
	net.Conn
	// namedKeys says that the client's TLS hello named the keys that the client trusts.
	namedKeys atomic.Bool
}

type connectionKey struct{}

// withConnection is the server's ConnContext hook.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{Conn: conn})
}

func connectionOf(ctx context.Context) *connection { return ctx.Value(connectionKey{}).(*connection) }

// connections bounds what is open. When a limit is reached it closes the oldest connection that is not being answered,
// and never the new one, so that idle and slow connections cannot keep a worker out.
type connections struct {
	mu sync.Mutex
	// counted has every open connection but those settled, and whether a request of it is being answered.
	counted map[net.Conn]bool
	// bySource has the same connections, oldest first.
	bySource map[netip.Prefix][]net.Conn
	// settled are the connections on which members wait for news. Each member has one, which counts against no limit.
	settled map[protocol.Fingerprint]net.Conn
}

func newConnections() *connections {
	return &connections{
		counted:  map[net.Conn]bool{},
		bySource: map[netip.Prefix][]net.Conn{},
		settled:  map[protocol.Fingerprint]net.Conn{},
	}
}

func connectionSource(conn net.Conn) netip.Prefix {
	return sourceOf(parseAddr(conn.RemoteAddr().String()))
}

// track is the server's ConnState hook.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew {
		c.addLocked(conn)
	}
	if state != http.StateClosed {
		return
	}
	if _, isCounted := c.counted[conn]; isCounted {
		c.uncountLocked(conn)
		return
	}
	maps.DeleteFunc(c.settled, func(_ protocol.Fingerprint, settled net.Conn) bool { return settled == conn })
}

func (c *connections) addLocked(conn net.Conn) {
	source := connectionSource(conn)
	c.counted[conn] = false
	c.bySource[source] = append(c.bySource[source], conn)
	switch {
	case len(c.bySource[source]) > maxPerSource:
		c.evictLocked(source)
	case len(c.counted) > maxConnections:
		c.evictLocked(c.fullestLocked(), source)
	}
}

func (c *connections) fullestLocked() netip.Prefix {
	var fullest netip.Prefix
	for source, open := range c.bySource {
		if len(open) > len(c.bySource[fullest]) {
			fullest = source
		}
	}
	return fullest
}

// evictLocked closes one connection, from the first of these sources that has one to spare.
func (c *connections) evictLocked(sources ...netip.Prefix) {
	for _, source := range sources {
		for _, conn := range c.bySource[source] {
			if working := c.counted[conn]; !working {
				c.uncountLocked(conn)
				go conn.Close() // A TLS close can wait for the other end.
				return
			}
		}
	}
}

func (c *connections) uncountLocked(conn net.Conn) {
	source := connectionSource(conn)
	delete(c.counted, conn)
	c.bySource[source] = slices.DeleteFunc(c.bySource[source], func(open net.Conn) bool { return open == conn })
	if len(c.bySource[source]) == 0 {
		delete(c.bySource, source)
	}
}

// setWorking notes whether a request is being answered on a connection, which is then never evicted.
func (c *connections) setWorking(conn net.Conn, working bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isCounted := c.counted[conn]; isCounted {
		c.counted[conn] = working
	}
}

// settle makes a connection a member's one, and closes the one that the member had before.
func (c *connections) settle(conn net.Conn, member protocol.Fingerprint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isCounted := c.counted[conn]; !isCounted {
		return
	}
	if old := c.settled[member]; old != nil {
		go old.Close()
	}
	c.uncountLocked(conn)
	c.settled[member] = conn
}
