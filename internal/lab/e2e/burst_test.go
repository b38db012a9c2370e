//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
)

// loseReplies relays from another port of the hub's machine to the hub, and ends a third of the first 300 connections
// in place of their reply.
func loseReplies(t *testing.T, vps *lab.Host, port string) *atomic.Int32 {
	var lost *atomic.Int32
	lost = new(atomic.Int32)
	var listener net.Listener
	vps.Do(func() error {
		var err error
		listener, err = net.Listen("tcp", ":"+port)
		return err
	})
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(worker net.Conn, lossy bool) {
		defer worker.Close()
		hub, err := vps.Dial(context.Background(), "tcp", lab.ServerAddress+":51820")
		if err != nil {
			return
		}
		defer hub.Close()
		// In TLS 1.3 the client speaks again only after the server's handshake, so what comes next is the reply.
		var greeted, asked atomic.Bool
		go func() {
			_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
				asked.Store(greeted.Load())
				return hub.Write(p)
			}), worker)
			_ = hub.Close()
		}()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if lossy && asked.Load() {
				lost.Add(1)
				return 0, io.ErrClosedPipe
			}
			greeted.Store(true)
			return worker.Write(p)
		}), hub)
	}
	go func() {
		for i := 0; ; i++ {
			worker, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(worker, i%3 == 0 && i < 300)
		}
	}()
	return lost
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// ping sends an echo to the hub every 20 ms until stop is called, which says how many went.
func ping(t *testing.T, from *lab.Host) (stop func() int32, answered *atomic.Int32) {
	conn, err := from.Dial(t.Context(), "ip4:1", lab.TunnelAddress)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	echo, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: 1}}).Marshal(nil)
	require.NoError(t, err)
	answered = new(atomic.Int32)
	go func() {
		for buffer := make([]byte, 100); ; answered.Add(1) {
			if _, err := conn.Read(buffer); err != nil {
				return
			}
		}
	}()
	result := make(chan int32)
	go func() {
		for sent, tick := int32(0), time.Tick(20*time.Millisecond); ; sent++ {
			select {
			case result <- sent:
				return
			case <-t.Context().Done():
				return
			case <-tick:
				_, _ = conn.Write(echo)
			}
		}
	}()
	return func() int32 { return <-result }, answered
}

// It has the machine to itself, and bare hosts: 200 kubelets would measure nothing of wgjoin's. The workers give way to
// the hub and the mocks, which really have machines of their own.
func TestTwoHundredWorkersBehindOneNATJoinTogether(t *testing.T) {
	const workers = 200
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)
	lost := loseReplies(t, hub.Host, "51900")
	userData := strings.Replace(hub.Must("wgjoin", "hub", "user-data"), ":51820", ":51900", 1)
	hosts := make([]*lab.Host, workers+1)
	for i := range hosts {
		id := fmt.Sprintf("i-%017x", i)
		hosts[i] = network.NewHost(t, "ec2")
		hosts[i].PlayEC2(imdsmock.New(id).Set("user-data", userData).SetRole(hub.STS.Assume(lab.Role, id)))
	}
	hosts[0].Start("wgjoin", "run", "--start-k3s=false").Await("ready for k3s")

	// Each waits for a lock, so that all start at once.
	gate := lab.Program("gate")
	lockHolder := hub.Start("flock", "-F", gate, "sh", "-c", "echo shut; exec sleep 600")
	lockHolder.Await("shut")
	runs := make([]*lab.Process, workers)
	for i := range runs {
		runs[i] = hosts[i+1].Start("nice", "-n19", "sh", "-c",
			"flock -s "+gate+" true; exec wgjoin run --start-k3s=false")
	}
	stop, answered := ping(t, hosts[0])
	began := time.Now()
	lockHolder.Stop(syscall.SIGKILL)
	for _, run := range runs {
		run.Await("ready for k3s")
	}
	sent := stop()
	t.Logf("%d workers joined in %s; %d replies were lost; %d pings were sent",
		workers, time.Since(began), lost.Load(), sent)

	addresses := map[netip.Addr]bool{}
	for _, member := range hub.Leases() {
		addresses[member.Address] = true
		assert.NotZero(t, member.Handshake, member.Name)
	}
	assert.Len(t, addresses, workers+1)
	assert.Greater(t, lost.Load(), int32(workers/10))
	assert.Positive(t, sent)
	lab.Eventually(t, "every ping is answered", func() bool { return answered.Load() == sent })
}
