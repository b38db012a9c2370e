//go:build e2e

package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/lab"
)

// probe sends a numbered datagram from one pod to another every 50 ms.
type probe struct {
	t    lab.T
	name string
	conn *net.UDPConn

	mu       sync.Mutex
	sent     []time.Time
	answered map[int]bool
	// latest is when the datagram of the latest answer was sent.
	latest time.Time
}

// outage is what a probe has missed. Only lost datagrams count, so the delays of a busy machine add nothing.
type outage struct {
	lost int
	sent int
	// longest is the longest time between two answered datagrams that had a lost one between them.
	longest time.Duration
}

func (o outage) String() string {
	return fmt.Sprintf("%d of %d lost, for at most %s", o.lost, o.sent, o.longest.Round(10*time.Millisecond))
}

// startProbe starts a probe from p to another pod, and returns once the first answer has come.
func (p echoPod) startProbe(to echoPod) *probe {
	r := &probe{
		t:        p.host.t,
		name:     p.Metadata.Name + " to " + to.Metadata.Name,
		conn:     p.host.UDPFromPod(p.Pod, to.address()),
		answered: map[int]bool{},
	}
	r.t.Cleanup(func() { _ = r.conn.Close() })
	go r.send()
	go r.receive()
	r.awaitAnswer()
	return r
}

// send runs until the connection is closed.
func (r *probe) send() {
	for number := uint32(0); ; number++ {
		r.mu.Lock()
		r.sent = append(r.sent, time.Now())
		r.mu.Unlock()

		_, err := r.conn.Write(binary.BigEndian.AppendUint32(nil, number))
		if errors.Is(err, net.ErrClosed) {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// receive runs until the connection is closed.
func (r *probe) receive() {
	reply := make([]byte, 4)
	for {
		_, err := r.conn.Read(reply)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}

		number := int(binary.BigEndian.Uint32(reply))
		r.mu.Lock()
		r.answered[number] = true
		r.latest = r.sent[number]
		r.mu.Unlock()
	}
}

// awaitAnswer waits until a datagram that is sent from now on is answered.
func (r *probe) awaitAnswer() {
	r.t.Helper()
	now := time.Now()
	lab.Eventually(r.t, "traffic passes from "+r.name, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.latest.After(now)
	})
}

// stop waits until traffic passes, and returns what was missed between the first answer and the last.
func (r *probe) stop() outage {
	r.t.Helper()
	r.awaitAnswer()
	_ = r.conn.Close()

	r.mu.Lock()
	defer r.mu.Unlock()
	var missed outage
	last := -1
	for number, at := range r.sent {
		if !r.answered[number] {
			continue
		}
		if last >= 0 && number > last+1 {
			missed.lost += number - last - 1
			missed.longest = max(missed.longest, at.Sub(r.sent[last]))
		}
		last = number
	}
	missed.sent = last + 1
	return missed
}
