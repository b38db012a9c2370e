//go:build e2e

package e2e

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// lossyRelay passes connections from another port of the hub's machine on to the hub. It ends a third of the first 300
// connections in place of their reply.
type lossyRelay struct {
	vps *lab.Host
	// lost counts the replies that were not passed on.
	lost atomic.Int32
}

func startLossyRelay(t *testing.T, vps *lab.Host, port string) *lossyRelay {
	r := &lossyRelay{vps: vps}
	listener := vps.ListenTCP(":" + port)
	t.Cleanup(func() { _ = listener.Close() })
	go r.accept(listener)
	return r
}

func (r *lossyRelay) accept(listener net.Listener) {
	for i := 0; ; i++ {
		worker, err := listener.Accept()
		if err != nil {
			return
		}
		loseReply := i%3 == 0 && i < 300
		go r.relay(worker, loseReply)
	}
}

func (r *lossyRelay) relay(worker net.Conn, loseReply bool) {
	defer worker.Close()
	hub, err := r.vps.Dial(context.Background(), "tcp", lab.ServerAddress+":51820")
	if err != nil {
		return
	}
	defer hub.Close()

	// In TLS 1.3 the client speaks again only after the server's handshake, so what comes next is the reply.
	var hubHasSpoken, workerHasAsked atomic.Bool
	toHub := writerFunc(func(p []byte) (int, error) {
		workerHasAsked.Store(hubHasSpoken.Load())
		return hub.Write(p)
	})
	toWorker := writerFunc(func(p []byte) (int, error) {
		if loseReply && workerHasAsked.Load() {
			r.lost.Add(1)
			return 0, io.ErrClosedPipe
		}
		hubHasSpoken.Store(true)
		return worker.Write(p)
	})

	go func() {
		_, _ = io.Copy(toHub, worker)
		_ = hub.Close()
	}()
	_, _ = io.Copy(toWorker, hub)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) {
	return f(p)
}
