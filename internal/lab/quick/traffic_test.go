package quick

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// crosses reports whether a datagram from one host reaches a port of another at this address.
func crosses(t *testing.T, from, to *lab.Host, address string) bool {
	listener := to.ListenUDP(address)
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
