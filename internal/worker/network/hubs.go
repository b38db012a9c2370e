package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

// With several hubs, the tunnel works while any of them answers.

// Ends returns the addresses from which an answer shows that the tunnel works.
func (p Path) Ends() []netip.Addr {
	if len(p.hubs) > 0 {
		return p.hubs
	}
	return []netip.Addr{p.Server}
}

// Knock asks each of the ends for an answer.
func (p Path) Knock() {
	for _, end := range p.Ends() {
		pathprobe.Knock(end)
	}
}

// Inspect reads the named link. Of several hubs it takes the newest session, and counts the bytes from all.
func (p Path) Inspect(name string) (newest wireguard.Status, _ error) {
	var received int64
	for i, end := range p.Ends() {
		link, err := wireguard.Inspect(name, end)
		if err != nil {
			return link, err
		}
		received += link.Received
		if i == 0 || link.Handshake.After(newest.Handshake) {
			newest = link
		}
	}
	newest.Received = received
	return newest, nil
}

// reachLimit gives each of three servers a turn, and the last one time for a lost packet.
const reachLimit = 3 * time.Second

// Reach returns the first of the servers that takes a connection, or else the first whose machine answers, or else
// the first. With only one it asks nothing.
func Reach(ctx context.Context, servers []*url.URL) *url.URL {
	if len(servers) == 1 {
		return servers[0]
	}
	ctx, cancel := context.WithTimeout(ctx, reachLimit)
	defer cancel()
	refused := make(chan *url.URL, len(servers)+1)
	found, err := retry.Race(ctx, servers, func(ctx context.Context, server *url.URL) (*url.URL, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", server.Host)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			refused <- server
		}
		return server, err
	}, nil)
	refused <- servers[0]
	if err != nil {
		return <-refused
	}
	return found
}

// Meet runs the preflight at the first server that gives a verdict, and returns that server. One whose hub is cut off
// from the others takes connections, and cannot read a Node.
func Meet(ctx context.Context, s spec.Spec) (*url.URL, k3sinstall.Cluster, error) {
	type verdict struct {
		server  *url.URL
		cluster k3sinstall.Cluster
		err     error
	}
	servers := s.Access.Servers()
	found, err := retry.Race(ctx, servers, func(ctx context.Context, server *url.URL) (verdict, error) {
		cluster, err := s.At(server).Preflight().Run(ctx)
		if len(servers) > 1 && fault.Has(err, fault.NoServer) {
			return verdict{}, err
		}
		return verdict{server, cluster, err}, nil
	}, nil)
	if err != nil {
		return s.Access.Server, k3sinstall.Cluster{}, err
	}
	return found.server, found.cluster, found.err
}
