// Package pathprobe finds out whether packets cross a tunnel, and with ICMP echo whether full-size ones do.
package pathprobe

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	smallSize = 64
	// With a fifth of all packets lost each way, eight echoes all fail 3 times in 10,000.
	rounds    = 8
	roundTime = 250 * time.Millisecond
	// lastRoundTime lets a slow path or a busy machine answer before it is called too narrow.
	lastRoundTime = 2 * time.Second
	// WireGuard pads to multiples of 16, so sizes in between tell nothing more.
	ladderStep = 16
	ladderEnd  = 576
)

// Largest returns the largest packet, up to mtu bytes, that reached addr and came back.
// It returns 0 if addr answers no echo at all. Closing proven says that other traffic
// has crossed since the call began, so that silence need not be waited out.
func Largest(ctx context.Context, addr netip.Addr, mtu int, proven <-chan struct{}) (int, error) {
	p, err := open(addr)
	if err != nil {
		return 0, err
	}
	defer p.conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan int)
	go p.receive(ctx, answers)

	largest := 0
	sizes := []int{mtu, smallSize}
	for round := range rounds {
		if largest > 0 && round >= rounds-2 {
			sizes = ladder(mtu)
		}
		for _, size := range sizes {
			p.send(size)
		}
		wait := roundTime
		if largest > 0 && round == rounds-1 {
			wait = lastRoundTime
		}
		for timer, waiting := time.After(wait), true; waiting; {
			select {
			case size := <-answers:
				largest = max(largest, size)
				if largest == mtu {
					return mtu, nil
				}
			case <-proven:
				proven = nil
				if largest == 0 {
					return 0, nil
				}
			case <-timer:
				waiting = false
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
	}
	return largest, nil
}

// Nudge makes a link without keepalive start a handshake, with a datagram to the discard port.
func Nudge(addr netip.Addr) {
	if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 9))); err == nil {
		_, _ = conn.Write(nil)
		_ = conn.Close()
	}
}

// Knock does what Nudge does and also sends an ICMP echo, which nearly any host answers at once.
func Knock(addr netip.Addr) {
	Nudge(addr)
	if p, err := open(addr); err == nil {
		p.send(smallSize)
		_ = p.conn.Close()
	}
}

func ladder(mtu int) []int {
	sizes := []int{mtu}
	// Above 1500 the steps are skipped: a path that fails a jumbo MTU is a plain one.
	for size := (min(mtu, 1500) - 1) / ladderStep * ladderStep; size >= ladderEnd; size -= ladderStep {
		sizes = append(sizes, size)
	}
	return sizes
}

type prober struct {
	conn           *net.IPConn
	id             int
	request, reply icmp.Type
	overhead       int // IP and ICMP headers
}

func open(addr netip.Addr) (p *prober, err error) {
	network := "ip4:1"
	p = &prober{request: ipv4.ICMPTypeEcho, reply: ipv4.ICMPTypeEchoReply, overhead: ipv4.HeaderLen + 8}
	if addr.Is6() {
		network = "ip6:58"
		p = &prober{request: ipv6.ICMPTypeEchoRequest, reply: ipv6.ICMPTypeEchoReply, overhead: ipv6.HeaderLen + 8}
	}
	p.id = rand.IntN(1 << 16)
	p.conn, err = net.DialIP(network, nil, &net.IPAddr{IP: addr.AsSlice()})
	return p, err
}

// send reports no error: a packet that cannot be sent counts as lost.
func (p *prober) send(size int) {
	message := icmp.Message{Type: p.request, Body: &icmp.Echo{ID: p.id, Seq: size, Data: make([]byte, size-p.overhead)}}
	if packet, err := message.Marshal(nil); err == nil {
		_, _ = p.conn.Write(packet)
	}
}

// receive passes on the size of each echo reply until ctx ends.
func (p *prober) receive(ctx context.Context, answers chan<- int) {
	buffer := make([]byte, 1<<16)
	for ctx.Err() == nil {
		n, _, err := p.conn.ReadFrom(buffer)
		if err != nil { // Either Largest has returned, or an ICMP error arrived.
			continue
		}
		message, err := icmp.ParseMessage(p.reply.Protocol(), buffer[:n])
		if err != nil || message.Type != p.reply {
			continue
		}
		if echo, ok := message.Body.(*icmp.Echo); ok && echo.ID == p.id {
			select {
			case answers <- len(echo.Data) + p.overhead:
			case <-ctx.Done():
			}
		}
	}
}
