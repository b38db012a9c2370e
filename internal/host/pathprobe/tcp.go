package pathprobe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// TCPResult is what came of opening a TCP connection.
type TCPResult struct {
	// Err says why there was no connection. It is nil if the port accepted one.
	Err error
	// From is the address that accepted or refused the connection. It is zero if none did.
	From netip.Addr
	// RoundTrip is how long that answer took, with the lookup of a name. It is zero if there was no answer.
	RoundTrip time.Duration
}

// Accepted reports whether something listens on the port.
func (r TCPResult) Accepted() bool { return r.Err == nil }

// Refused reports whether the machine answered that nothing listens on the port.
func (r TCPResult) Refused() bool { return errors.Is(r.Err, syscall.ECONNREFUSED) }

// Answered reports whether the machine accepted or refused, either of which shows that the path works both ways.
func (r TCPResult) Answered() bool { return r.Accepted() || r.Refused() }

// TCP opens a connection to host:port, sends nothing, and closes the connection. Only ctx limits the wait.
func TCP(ctx context.Context, address string) TCPResult {
	return TCPWith(ctx, new(net.Dialer).DialContext, address)
}

// DialFunc has the signature of [net.Dialer.DialContext].
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// TCPWith is TCP for a caller that has a dialer of its own.
func TCPWith(ctx context.Context, dial DialFunc, address string) TCPResult {
	began := time.Now()
	conn, err := dial(ctx, "tcp", address)
	roundTrip := time.Since(began)
	if err == nil {
		defer conn.Close()
		return TCPResult{From: addrOf(conn.RemoteAddr()), RoundTrip: roundTrip}
	}

	result := TCPResult{Err: err}
	if !result.Refused() {
		return result
	}
	result.RoundTrip = roundTrip
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		result.From = addrOf(failure.Addr)
	}
	return result
}

func addrOf(addr net.Addr) netip.Addr {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return netip.Addr{}
	}
	return tcp.AddrPort().Addr().Unmap()
}
