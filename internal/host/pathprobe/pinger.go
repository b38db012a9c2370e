package pathprobe

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	icmpHeaderLen = 8
	maxPacketSize = 1 << 16
)

// pinger sends ICMP echoes to one host, and receives the replies.
type pinger struct {
	conn           *net.IPConn
	id             int
	request, reply icmp.Type
	// headers is the size of the IP and ICMP headers.
	headers int
}

func newPinger(addr netip.Addr) (*pinger, error) {
	network := "ip4:1"
	p := &pinger{request: ipv4.ICMPTypeEcho, reply: ipv4.ICMPTypeEchoReply, headers: ipv4.HeaderLen + icmpHeaderLen}
	if addr.Is6() {
		network = "ip6:58"
		p.request = ipv6.ICMPTypeEchoRequest
		p.reply = ipv6.ICMPTypeEchoReply
		p.headers = ipv6.HeaderLen + icmpHeaderLen
	}

	conn, err := net.DialIP(network, nil, &net.IPAddr{IP: addr.AsSlice()})
	if err != nil {
		return nil, err
	}
	p.conn = conn
	p.id = rand.IntN(1 << 16)
	return p, nil
}

// send sends an IP packet of this size. A packet that cannot be sent counts as lost.
func (p *pinger) send(size int) {
	echo := &icmp.Echo{ID: p.id, Seq: size, Data: make([]byte, size-p.headers)}
	message := icmp.Message{Type: p.request, Body: echo}
	if packet, err := message.Marshal(nil); err == nil {
		_, _ = p.conn.Write(packet)
	}
}

// receive passes on the size of each echo reply until ctx ends.
func (p *pinger) receive(ctx context.Context, sizes chan<- int) {
	buffer := make([]byte, maxPacketSize)
	for ctx.Err() == nil {
		n, _, err := p.conn.ReadFrom(buffer)
		if err != nil { // Either the socket has been closed, or an ICMP error has arrived.
			continue
		}
		echo, ok := parseEcho(p.reply, buffer[:n])
		if !ok || echo.ID != p.id {
			continue
		}

		select {
		case sizes <- len(echo.Data) + p.headers:
		case <-ctx.Done():
		}
	}
}

// parseEcho returns the body of an ICMP packet that has this type.
func parseEcho(kind icmp.Type, packet []byte) (*icmp.Echo, bool) {
	message, err := icmp.ParseMessage(kind.Protocol(), packet)
	if err != nil || message.Type != kind {
		return nil, false
	}
	echo, ok := message.Body.(*icmp.Echo)
	return echo, ok
}
