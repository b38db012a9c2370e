package pathprobe

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

type fakeConn struct {
	net.Conn
	remote net.Addr
	closed bool
}

func (c *fakeConn) RemoteAddr() net.Addr { return c.remote }

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

func TestATCPProbeTellsAnAnswerFromSilence(t *testing.T) {
	const delay = 20 * time.Millisecond
	from := netip.MustParseAddr("192.0.2.7")
	remote := &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 6443}
	tests := []struct {
		name              string
		errno             syscall.Errno
		accepted, refused bool
	}{
		{name: "accepted", accepted: true},
		{name: "refused", errno: syscall.ECONNREFUSED, refused: true},
		{name: "timed out", errno: syscall.ETIMEDOUT},
		{name: "no route", errno: syscall.ENETUNREACH},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := &fakeConn{remote: remote}
				dial := func(context.Context, string, string) (net.Conn, error) {
					time.Sleep(delay)
					if test.errno != 0 {
						cause := os.NewSyscallError("connect", test.errno)
						return nil, &net.OpError{Op: "dial", Addr: remote, Err: cause}
					}
					return conn, nil
				}

				result := TCPWith(t.Context(), dial, "hub.example:6443")
				assert.Equal(t, test.accepted, result.Accepted())
				assert.Equal(t, test.refused, result.Refused())
				assert.Equal(t, test.accepted, conn.closed)
				if test.accepted || test.refused {
					assert.True(t, result.Answered())
					assert.Equal(t, from, result.From)
					assert.Equal(t, delay, result.RoundTrip)
					return
				}
				assert.False(t, result.Answered())
				assert.ErrorIs(t, result.Err, test.errno)
				assert.Zero(t, result.From)
				assert.Zero(t, result.RoundTrip)
			})
		})
	}
}
