package pathprobe

import (
	"context"
	"net"
	"net/netip"
	"os"
)

// discardPort is where a datagram does no harm.
const discardPort = 9

// Echoed reports whether addr answers an echo within two seconds, and before ctx ends.
func Echoed(ctx context.Context, addr netip.Addr) bool {
	size, err := Largest(ctx, addr, smallSize, nil)
	return err == nil && size > 0
}

// Answers reports whether addr answers an echo, or a TCP connection to port, before ctx's deadline. A connection that
// fails without a timeout counts as answered, since a firewall that rejects it has replied too.
func Answers(ctx context.Context, addr netip.Addr, port string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answered := make(chan bool, 2)
	go func() { answered <- Echoed(ctx, addr) }()
	go func() {
		result := TCP(ctx, net.JoinHostPort(addr.String(), port))
		answered <- !os.IsTimeout(result.Err)
	}()
	if <-answered {
		return true
	}
	return <-answered
}

// Nudge makes a link without keepalive start a handshake, with an empty datagram. It waits for nothing, and a datagram
// that cannot be sent counts as lost.
func Nudge(addr netip.Addr) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, discardPort)))
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = conn.Write(nil)
}

// Knock does what Nudge does and also sends an ICMP echo, which nearly any host answers at once.
func Knock(addr netip.Addr) {
	Nudge(addr)

	p, err := newPinger(addr)
	if err != nil {
		return
	}
	defer p.conn.Close()
	p.send(smallSize)
}
