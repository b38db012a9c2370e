package pathprobe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
)

// Mark begins the data of an echo, and so of its reply. The kernel's rules choose the path of both by the mark.
type Mark string

// The marks are part of the protocol between workers. Direct takes the direct path, and ViaHub the path through a hub.
const (
	MarkPrefix      = "wgjoin-"
	Direct     Mark = MarkPrefix + "d"
	ViaHub     Mark = MarkPrefix + "h"
)

const (
	ipv4Headers   = ipv4.HeaderLen + icmpHeaderLen
	markSize      = len(Direct)
	timestampSize = 8
	// LeastSize is the size of an echo that holds only its mark and its time.
	LeastSize = ipv4Headers + markSize + timestampSize
)

// Answer is the reply to a marked echo.
type Answer struct {
	From      netip.Addr
	Mark      Mark
	Size      int
	RoundTrip time.Duration
}

// Echoes sends marked echoes to any number of IPv4 hosts.
type Echoes struct {
	conn   *net.IPConn
	opened time.Time
}

// OpenEchoes needs root. Close the result after use.
func OpenEchoes() (Echoes, error) {
	conn, err := net.ListenIP("ip4:1", nil)
	if err != nil {
		return Echoes{}, err
	}
	return Echoes{conn: conn, opened: time.Now()}, nil
}

// Close ends Receive. It does nothing to the zero Echoes.
func (e Echoes) Close() {
	if e.conn != nil {
		_ = e.conn.Close()
	}
}

// Send sends an IP packet of this size. A packet that cannot be sent counts as lost.
func (e Echoes) Send(to netip.Addr, mark Mark, size int) {
	data := make([]byte, size-ipv4Headers)
	copy(data, mark)
	binary.BigEndian.PutUint64(data[markSize:], uint64(time.Since(e.opened)))

	message := icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Data: data}}
	if packet, err := message.Marshal(nil); err == nil {
		_, _ = e.conn.WriteToIP(packet, &net.IPAddr{IP: to.AsSlice()})
	}
}

// Receive passes each answer on until Close is called.
func (e Echoes) Receive(use func(Answer)) {
	buffer := make([]byte, maxPacketSize)
	for {
		n, from, err := e.conn.ReadFromIP(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}

		if answer, ok := parseAnswer(buffer[:n], time.Since(e.opened)); ok {
			answer.From, _ = netip.AddrFromSlice(from.IP.To4())
			use(answer)
		}
	}
}

// parseAnswer takes now on the clock of the echoes' timestamps, which starts when the socket is opened.
func parseAnswer(packet []byte, now time.Duration) (Answer, bool) {
	echo, ok := parseEcho(ipv4.ICMPTypeEchoReply, packet)
	if !ok {
		return Answer{}, false
	}
	size := ipv4Headers + len(echo.Data)
	if size < LeastSize || !bytes.HasPrefix(echo.Data, []byte(MarkPrefix)) {
		return Answer{}, false
	}
	sent := time.Duration(binary.BigEndian.Uint64(echo.Data[markSize:]))
	if sent < 0 || sent > now {
		return Answer{}, false
	}
	return Answer{Mark: Mark(echo.Data[:markSize]), Size: size, RoundTrip: now - sent}, true
}
