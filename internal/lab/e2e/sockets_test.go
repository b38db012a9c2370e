//go:build e2e

package e2e

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// dialICMP returns a socket from a host to the hub's tunnel address, and an echo request to send on that socket.
func dialICMP(t testing.TB, from *lab.Host) (conn net.Conn, echo []byte) {
	conn, err := from.Dial(t.Context(), "ip4:1", lab.TunnelAddress)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })

	request := icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: 1}}
	echo, err = request.Marshal(nil)
	require.NoError(t, err)
	return conn, echo
}

// pinger sends an echo request to the hub every 20 ms, and counts the answers.
type pinger struct {
	conn     net.Conn
	answered atomic.Int32
	// total offers the number of requests so far. Taking that number stops the requests.
	total chan int32
}

func startPinger(t *testing.T, from *lab.Host) *pinger {
	conn, echo := dialICMP(t, from)
	p := &pinger{conn: conn, total: make(chan int32)}
	go p.receive()
	go p.send(t.Context(), echo)
	return p
}

func (p *pinger) receive() {
	buffer := make([]byte, 100)
	for {
		if _, err := p.conn.Read(buffer); err != nil {
			return
		}
		p.answered.Add(1)
	}
}

func (p *pinger) send(ctx context.Context, echo []byte) {
	tick := time.Tick(20 * time.Millisecond)
	var sent int32
	for {
		select {
		case p.total <- sent:
			return
		case <-ctx.Done():
			return
		case <-tick:
			_, _ = p.conn.Write(echo)
			sent++
		}
	}
}

// stop ends the requests, and returns how many were sent. Answers are still counted.
func (p *pinger) stop() int32 {
	return <-p.total
}
