package pathprobe

import (
	"context"
	"net"
	"net/netip"
	"os"
)

// Answers reports whether addr answers an echo, or accepts or refuses a TCP connection to port, before ctx's deadline.
func Answers(ctx context.Context, addr netip.Addr, port string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan bool, 2)
	go func() {
		size, _ := Largest(ctx, addr, smallSize, nil)
		answered <- size > 0
	}()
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
