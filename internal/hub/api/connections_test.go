package api

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

type noUplink struct{}

func (noUplink) Reached(netip.Addr) {}

// listen serves the routes on loopback until the test ends.
func listen(t *testing.T, routes Routes, identity config.Identity) net.Listener {
	server, err := NewServer(routes, identity, noUplink{})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = server.Close() })
	return listener
}

func TestASourceWithTooManyConnectionsLosesItsOldest(t *testing.T) {
	listener := listen(t, Routes{}, config.NewIdentity(""))
	dial := func(from string) net.Conn {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	oldest := dial("127.0.0.2")
	for range maxPerSource - 1 {
		dial("127.0.0.2")
	}
	require.NoError(t, tls.Client(dial("127.0.0.2"), &tls.Config{InsecureSkipVerify: true}).Handshake())
	require.NoError(t, oldest.SetReadDeadline(time.Now().Add(readTimeout/2)))
	_, err := oldest.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

// openFrom tells open of a new connection from the address with this last byte.
func openFrom(open *connections, source byte) net.Conn {
	pipe, _ := net.Pipe()
	conn := &remote{Conn: pipe, addr: &net.TCPAddr{IP: net.IPv4(198, 51, 100, source)}}
	open.track(conn, http.StateNew)
	return conn
}

func TestAFullListenerDropsFromTheFullestSourceAndNeverARequestAtWork(t *testing.T) {
	open := newConnections()
	honest := openFrom(open, 1)
	busy := openFrom(open, 2)
	open.setWorking(busy, true)
	for i := range 2 * maxConnections {
		openFrom(open, byte(2+i%8))
	}
	assert.Len(t, open.counted, maxConnections)
	assert.Contains(t, open.counted, honest)
	assert.Contains(t, open.counted, busy)
}

func TestMembersThatWaitForPeersKeepNobodyOutAndHaveOneConnectionEach(t *testing.T) {
	open := newConnections()
	wait := func(member int) net.Conn {
		conn := openFrom(open, 1)
		open.setWorking(conn, true)
		open.settle(conn, protocol.Fingerprint(fmt.Sprint(member)))
		return conn
	}
	first := wait(0)
	for member := range 2 * maxConnections {
		wait(member)
	}
	assert.Empty(t, open.counted)
	assert.Len(t, open.settled, 2*maxConnections)
	_, err := first.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	open.track(open.settled["1"], http.StateClosed)
	assert.NotContains(t, open.settled, protocol.Fingerprint("1"))
}

type remote struct {
	net.Conn
	addr net.Addr
}

func (r *remote) RemoteAddr() net.Addr { return r.addr }

func TestASourceThatFailsGetsNoSTSCallsForAWhile(t *testing.T) {
	l := NewLimits()
	now := time.Now()
	bad := netip.MustParseAddr("2001:db8::1")
	for range failureBurst {
		require.True(t, l.countFailure(bad, now))
	}
	assert.False(t, l.mayAskSTS(bad.Next(), now), "nor does the rest of its /64")
	assert.True(t, l.mayAskSTS(netip.MustParseAddr("198.51.100.1"), now))
	assert.True(t, l.mayAskSTS(bad, now.Add(time.Second)))
}
