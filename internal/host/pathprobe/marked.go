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

// Mark begins the data of an echo, and so of its reply. The kernel's rules choose the path of both by it.
type Mark string

// The marks. They are part of the protocol between workers.
const (
	MarkPrefix      = "wgjoin-"
	Direct     Mark = MarkPrefix + "d"
	ViaHub     Mark = MarkPrefix + "h"
)

const (
	headers  = ipv4.HeaderLen + 8
	markSize = len(Direct)
	// LeastSize is that of an echo which holds only its mark and its time.
	LeastSize = headers + markSize + 8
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
	return Echoes{conn, time.Now()}, err
}

// Close ends Receive.
func (e Echoes) Close() { _ = e.conn.Close() }

// Send sends an IP packet of this size. One that cannot be sent counts as lost.
func (e Echoes) Send(to netip.Addr, mark Mark, size int) {
	data := make([]byte, size-headers)
	binary.BigEndian.PutUint64(data[copy(data, mark):], uint64(time.Since(e.opened)))
	message := icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{Data: data}}
	if packet, err := message.Marshal(nil); err == nil {
		_, _ = e.conn.WriteToIP(packet, &net.IPAddr{IP: to.AsSlice()})
	}
}

// Receive passes each answer on until Close is called.
func (e Echoes) Receive(use func(Answer)) {
	for buffer := make([]byte, 1<<16); ; {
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

func parseAnswer(packet []byte, now time.Duration) (_ Answer, ok bool) {
	message, err := icmp.ParseMessage(ipv4.ICMPTypeEchoReply.Protocol(), packet)
	if err != nil || message.Type != ipv4.ICMPTypeEchoReply {
		return Answer{}, false
	}
	echo, ok := message.Body.(*icmp.Echo)
	if !ok || headers+len(echo.Data) < LeastSize || !bytes.HasPrefix(echo.Data, []byte(MarkPrefix)) {
		return Answer{}, false
	}
	sent := time.Duration(binary.BigEndian.Uint64(echo.Data[markSize:]))
	return Answer{Mark: Mark(echo.Data[:markSize]), Size: headers + len(echo.Data), RoundTrip: now - sent},
		sent >= 0 && sent <= now
}
