package lab

import (
	"bytes"
	"encoding/binary"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

const tunnelPort = 51820

// The first byte of a WireGuard message is its type.
const (
	initiationType = 1
	transportType  = 4
)

// InitiationBytes is the size of a handshake's first message.
const InitiationBytes = 148

// cookieMACBytes is the size of the MAC that ends an initiation. The MAC is zero unless a cookie was demanded.
const cookieMACBytes = 16

// Handshake is what reached a host from one WireGuard peer, until the peer's first packet inside the tunnel.
type Handshake struct {
	Initiations []time.Time
	// Cookies counts the initiations that carried a cookie.
	Cookies int
	// Up is the time of the first packet inside the tunnel, and zero until then.
	Up time.Time
}

// WatchHandshakes reads the UDP that arrives for the tunnel's port, before WireGuard does. Calling seen returns each
// peer's handshake so far.
func (s netStack) WatchHandshakes() (seen func() []Handshake) {
	var conn *net.IPConn
	s.Do(func() error {
		var err error
		conn, err = net.ListenIP("ip4:udp", nil)
		return err
	})
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetReadBuffer(4<<20))

	watcher := &handshakeWatcher{peers: map[netip.AddrPort]Handshake{}}
	go watcher.read(conn)
	return watcher.handshakes
}

type handshakeWatcher struct {
	mu    sync.Mutex
	peers map[netip.AddrPort]Handshake
}

// read returns once conn is closed.
func (w *handshakeWatcher) read(conn *net.IPConn) {
	datagram := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFromIP(datagram)
		if err != nil {
			return
		}
		if n <= udpHeaderBytes || binary.BigEndian.Uint16(datagram[destinationPortOffset:]) != tunnelPort {
			continue
		}
		address, _ := netip.AddrFromSlice(from.IP)
		sourcePort := binary.BigEndian.Uint16(datagram)
		w.record(netip.AddrPortFrom(address, sourcePort), datagram[udpHeaderBytes:n])
	}
}

func (w *handshakeWatcher) record(peer netip.AddrPort, message []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	handshake := w.peers[peer]
	if !handshake.Up.IsZero() {
		return
	}

	switch {
	case message[0] == transportType:
		handshake.Up = time.Now()
	case message[0] == initiationType && len(message) == InitiationBytes:
		handshake.Initiations = append(handshake.Initiations, time.Now())
		cookieMAC := message[InitiationBytes-cookieMACBytes:]
		if !bytes.Equal(cookieMAC, make([]byte, cookieMACBytes)) {
			handshake.Cookies++
		}
	}
	w.peers[peer] = handshake
}

func (w *handshakeWatcher) handshakes() []Handshake {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.peers))
}
