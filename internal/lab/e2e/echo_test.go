//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// echoPod is the running pod of an echoDeployment.
type echoPod struct {
	lab.Pod
	host    *machine
	service netip.AddrPort
}

func (p echoPod) address() netip.AddrPort {
	return netip.AddrPortFrom(p.Status.PodIP, echoPort)
}

// echoConn is one TCP connection between two pods. It never connects again.
type echoConn struct {
	t      testing.TB
	name   string
	conn   *net.TCPConn
	reader *bufio.Reader
}

// connect opens a connection from p to an address, at which the pod peer must answer.
// It keeps trying, since flannel and kube-proxy learn of a pod only after it runs.
func (p echoPod) connect(peer echoPod, at netip.AddrPort) *echoConn {
	t := p.host.t
	t.Helper()
	c := &echoConn{t: t, name: p.Metadata.Name + " to " + peer.Metadata.Name + " at " + at.String()}
	lab.Eventually(t, "there is a connection from "+c.name, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		var err error
		c.conn, err = p.host.DialFromPod(ctx, p.Pod, at)
		return err == nil
	})
	t.Cleanup(func() { _ = c.conn.Close() })

	require.NoError(t, c.conn.SetDeadline(time.Now().Add(podTimeout)))
	c.reader = bufio.NewReader(c.conn)
	greeting, err := c.reader.ReadString('\n')
	require.NoError(t, err, c.name)
	require.Equal(t, peer.Metadata.Name, strings.TrimSpace(greeting), c.name)
	return c
}

// send starts to send enough for many full packets. await waits until all the data has come back unchanged.
func (c *echoConn) send() (await func()) {
	sent := make([]byte, 256<<10)
	_, _ = rand.Read(sent)
	require.NoError(c.t, c.conn.SetDeadline(time.Now().Add(podTimeout)))
	written := make(chan error, 1)
	go func() {
		_, err := c.conn.Write(sent)
		written <- err
	}()

	return func() {
		c.t.Helper()
		got := make([]byte, len(sent))
		_, err := io.ReadFull(c.reader, got)
		require.NoError(c.t, err, c.name)
		require.NoError(c.t, <-written, c.name)
		require.True(c.t, bytes.Equal(sent, got), "%s: other bytes came back", c.name)
	}
}

func (c *echoConn) exchange() {
	c.t.Helper()
	await := c.send()
	await()
}

// packetSize returns the size of the IP packets that the connection sends, after whatever the path has taught it.
func (c *echoConn) packetSize() int {
	headers := 20 + 20 + 12 // IP, TCP and TCP's timestamps
	if c.conn.RemoteAddr().(*net.TCPAddr).IP.To4() == nil {
		headers += 20
	}

	raw, err := c.conn.SyscallConn()
	require.NoError(c.t, err)
	var segment int
	require.NoError(c.t, raw.Control(func(fd uintptr) {
		segment, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG)
	}))
	require.NoError(c.t, err)
	return segment + headers
}

// echoesUDP reports whether one datagram of this size comes back from an address within 2 s.
func (p echoPod) echoesUDP(at netip.AddrPort, size int) bool {
	conn := p.host.UDPFromPod(p.Pod, at)
	defer conn.Close()
	sent := make([]byte, size)
	got := make([]byte, size+1)
	_, _ = rand.Read(sent)
	_, _ = conn.Write(sent) // Any fault shows in the reply.
	require.NoError(p.host.t, conn.SetReadDeadline(time.Now().Add(2*time.Second)))
	n, err := conn.Read(got)
	return err == nil && bytes.Equal(sent, got[:n])
}
