package protocol

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/retry"
)

// othersLimit is how long the other hubs get to take a connection, once one has failed a call.
const othersLimit = 2500 * time.Millisecond

var errNoAddressLeft = errors.New("no address is left to try")

// dial returns a connection to the first hub that completes a handshake.
func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	failed, _ := ctx.Value(failedKey{}).([]netip.AddrPort)
	if len(failed) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, othersLimit)
		defer cancel()
	}

	s := &search{hubs: c.hubs, transport: c.Transport, tried: slices.Clone(failed)}
	conn, err := s.run(ctx, c.InUse())
	if err != nil {
		return nil, err
	}
	c.inUse.Store(&conn.remote)
	return conn.tls, nil
}

type connection struct {
	tls    *tls.Conn
	remote Remote
}

func (c connection) discard() { _ = c.tls.Close() }

// search looks for a hub that takes a connection. It tries no address twice, whichever names lead to it.
type search struct {
	hubs      Hubs
	transport *http.Transport

	mu    sync.Mutex
	tried []netip.AddrPort
	// wrongHub is the first hub that showed an untrusted key. That says more than that another address is dead.
	wrongHub error
}

type dialFunc func(context.Context) (connection, error)

// run tries the hub that was last in use, then each of the addresses, and then the fallback.
func (s *search) run(ctx context.Context, last Remote) (connection, error) {
	var dials []dialFunc
	if last.At.IsValid() {
		dials = append(dials, func(ctx context.Context) (connection, error) { return s.dialRemote(ctx, last) })
	}
	for _, address := range s.hubs.Addresses {
		dials = append(dials, func(ctx context.Context) (connection, error) { return s.dialAddress(ctx, address) })
	}
	dials = append(dials, s.dialFallback)

	try := func(ctx context.Context, dial dialFunc) (connection, error) { return dial(ctx) }
	conn, err := retry.Race(ctx, dials, try, connection.discard)
	if err != nil && s.wrongHub != nil {
		return connection{}, s.wrongHub
	}
	return conn, err
}

func (s *search) dialFallback(ctx context.Context) (connection, error) {
	if s.hubs.Fallback == nil {
		return connection{}, errNoAddressLeft
	}
	addresses := s.hubs.Fallback()
	if len(addresses) == 0 {
		return connection{}, errNoAddressLeft
	}
	return retry.Race(ctx, addresses, s.dialAddress, connection.discard)
}

// dialAddress tries each endpoint that host:port resolves to.
func (s *search) dialAddress(ctx context.Context, address string) (connection, error) {
	endpoints, err := s.hubs.LastGood.Endpoints(ctx, address)
	if err != nil {
		return connection{}, err
	}
	try := func(ctx context.Context, at netip.AddrPort) (connection, error) {
		return s.dialRemote(ctx, Remote{Address: address, At: at})
	}
	return retry.Race(ctx, endpoints, try, connection.discard)
}

func (s *search) dialRemote(ctx context.Context, remote Remote) (connection, error) {
	if !s.claim(remote.At) {
		return connection{}, errNoAddressLeft
	}
	plain, err := s.transport.DialContext(ctx, "tcp", remote.At.String())
	if err != nil {
		return connection{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	config := s.transport.TLSClientConfig.Clone()
	config.ServerName, _, _ = net.SplitHostPort(remote.Address)
	conn := tls.Client(plain, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		s.noteWrongHub(remote.Address, err)
		return connection{}, fmt.Errorf("TLS handshake: %w", err)
	}
	return connection{tls: conn, remote: remote}, nil
}

// claim reports whether the endpoint has yet to be tried, and marks it as tried.
func (s *search) claim(at netip.AddrPort) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	if slices.Contains(s.tried, at) {
		return false
	}
	s.tried = append(s.tried, at)
	return true
}

func (s *search) noteWrongHub(address string, handshakeErr error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	untrusted, found := errors.AsType[untrustedKeyError](handshakeErr)
	if found && s.wrongHub == nil {
		s.wrongHub = untrusted.explain(address)
	}
}
