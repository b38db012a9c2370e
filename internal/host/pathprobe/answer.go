package pathprobe

import (
	"context"
	"net"
	"net/netip"
	"os"
)

// Echoed reports whether addr answers an echo within two seconds, and before ctx ends.
func Echoed(ctx context.Context, addr netip.Addr) bool {
	size, _ := Largest(ctx, addr, smallSize, nil)
	return size > 0
}

// Answers reports whether addr answers an echo, or accepts or refuses a TCP connection to port, before ctx's deadline.
func Answers(ctx context.Context, addr netip.Addr, port string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan bool, 2)
	go func() { answered <- Echoed(ctx, addr) }()
	go func() {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(addr.String(), port))
		if err == nil {
			_ = conn.Close()
		}
		answered <- !os.IsTimeout(err)
	}()
	if <-answered {
		return true
	}
	return <-answered
}
