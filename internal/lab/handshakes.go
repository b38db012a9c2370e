package lab

import (
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// WireGuard's messages start with their type, and the handshake's first ends with a MAC that is zero unless a cookie
// was demanded.
const (
	tunnelPort     = 51820
	udpHeader      = 8
	initiationType = 1
	cookieMACBytes = 16
	transportType  = 4
)

// InitiationBytes is the size of a handshake's first message.
const InitiationBytes = 148

// Handshake is what reached a host from one WireGuard peer, until its first packet inside the tunnel.
type Handshake struct {
	Initiations []time.Time
	// Cookies counts the initiations that carried one.
	Cookies int
	// Up is zero until that first packet.
	Up time.Time
}

// WatchHandshakes reads the UDP that arrives for the tunnel's port, before WireGuard does. It returns what gives each
// peer's handshake so far.
func (h *Host) WatchHandshakes() (seen func() []Handshake) {
	var conn *net.IPConn
	h.Do(func() (err error) {
		conn, err = net.ListenIP("ip4:udp", nil)
		return err
	})
	h.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(h.t, conn.SetReadBuffer(4<<20))

	var mu sync.Mutex
	peers := map[netip.AddrPort]Handshake{}
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFromIP(buffer)
			if err != nil {
				return
			}
			if n > udpHeader && binary.BigEndian.Uint16(buffer[2:]) == tunnelPort {
				addr, _ := netip.AddrFromSlice(from.IP)
				peer := netip.AddrPortFrom(addr, binary.BigEndian.Uint16(buffer))
				mu.Lock()
				peers[peer] = peers[peer].with(buffer[udpHeader:n])
				mu.Unlock()
			}
		}
	}()
	return func() []Handshake {
		mu.Lock()
		defer mu.Unlock()
		return slices.Collect(maps.Values(peers))
	}
}

func (h Handshake) with(message []byte) Handshake {
	switch {
	case !h.Up.IsZero():
	case message[0] == transportType:
		h.Up = time.Now()
	case message[0] == initiationType && len(message) == InitiationBytes:
		h.Initiations = append(h.Initiations, time.Now())
		if [cookieMACBytes]byte(message[InitiationBytes-cookieMACBytes:]) != [cookieMACBytes]byte{} {
			h.Cookies++
		}
	}
	return h
}
