package quick

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// listenTCP listens at an address of a host. The caller closes the listener.
func listenTCP(h *lab.Host, address string) net.Listener {
	var listener net.Listener
	h.Do(func() error {
		var err error
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener
}

// listenUDP is listenTCP for UDP.
func listenUDP(h *lab.Host, address string) net.PacketConn {
	var listener net.PacketConn
	h.Do(func() error {
		var err error
		listener, err = net.ListenPacket("udp", address)
		return err
	})
	return listener
}

// crosses reports whether a datagram from one host reaches a port of another at this address.
func crosses(t *testing.T, from, to *lab.Host, address string) bool {
	listener := listenUDP(to, address)
	defer listener.Close()
	conn, err := from.Dial(t.Context(), "udp", address)
	require.NoError(t, err)
	defer conn.Close()

	for range 5 {
		_, _ = conn.Write([]byte("x"))
		require.NoError(t, listener.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
		if _, _, err := listener.ReadFrom(make([]byte, 1)); err == nil {
			return true
		}
	}
	return false
}
