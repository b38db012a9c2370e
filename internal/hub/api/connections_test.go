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

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestASourceWithTooManyConnectionsLosesItsOldest(t *testing.T) {
	f := newFixture(t)
	server, err := f.Public()
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	defer server.Close()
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
	config := &tls.Config{InsecureSkipVerify: true}
	require.NoError(t, tls.Client(dial("127.0.0.2"), config).Handshake())
	require.NoError(t, oldest.SetReadDeadline(time.Now().Add(readTimeout/2)))
	_, err = oldest.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestAFullListenerDropsFromTheFullestSourceAndNeverARequestAtWork(t *testing.T) {
	var c connections
	open := func(source byte) net.Conn {
		conn, _ := net.Pipe()
		conn = &remote{conn, &net.TCPAddr{IP: net.IPv4(198, 51, 100, source)}}
		c.track(conn, http.StateNew)
		return conn
	}
	honest, busy := open(1), open(2)
	defer c.protect(c.attach(t.Context(), busy))()
	for i := range 2 * maxConnections {
		open(byte(2 + i%8))
	}
	assert.Len(t, c.working, maxConnections)
	assert.Contains(t, c.working, honest)
	assert.Contains(t, c.working, busy)
}

func TestMembersThatWaitForPeersKeepNobodyOutAndHaveOneConnectionEach(t *testing.T) {
	var c connections
	wait := func(member int) net.Conn {
		conn, _ := net.Pipe()
		conn = &remote{conn, &net.TCPAddr{IP: net.IPv4(198, 51, 100, 1)}}
		c.track(conn, http.StateNew)
		ctx := c.attach(t.Context(), conn)
		c.protect(ctx)
		c.settle(ctx, protocol.Fingerprint(fmt.Sprint(member)))
		return conn
	}
	first := wait(0)
	for member := range 2 * maxConnections {
		wait(member)
	}
	assert.Empty(t, c.working)
	assert.Len(t, c.settled, 2*maxConnections)
	_, err := first.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.ErrClosedPipe)
	c.track(c.settled["1"], http.StateClosed)
	assert.NotContains(t, c.settled, protocol.Fingerprint("1"))
}

type remote struct {
	net.Conn
	addr net.Addr
}

func (r *remote) RemoteAddr() net.Addr { return r.addr }

func TestASourceThatFailsGetsNoSTSCallsForAWhile(t *testing.T) {
	var l limits
	now, bad := time.Now(), netip.MustParseAddr("2001:db8::1")
	for range failureBurst {
		require.True(t, l.failed(bad, now))
	}
	assert.False(t, l.mayAskSTS(bad.Next(), now), "nor does the rest of its /64")
	assert.True(t, l.mayAskSTS(netip.MustParseAddr("198.51.100.1"), now))
	assert.True(t, l.mayAskSTS(bad, now.Add(time.Second)))
}
