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
	// latest is when the last one that was answered was sent.
	latest time.Time
}

// outage is what a probe has missed. It goes by the datagrams that were lost, so a busy machine adds nothing to it.
type outage struct {
	lost, sent int
	longest    time.Duration
}

func (o outage) String() string {
	return fmt.Sprintf("%d of %d lost, for at most %s", o.lost, o.sent, o.longest.Round(10*time.Millisecond))
}

// startProbe returns once the first answer has come.
func (p echoPod) startProbe(to echoPod) *probe {
	r := &probe{
		t: p.host.t, name: p.Metadata.Name + " to " + to.Metadata.Name,
		conn: p.host.UDPFromPod(p.Pod, to.address()), answered: map[int]bool{},
	}
	r.t.Cleanup(func() { _ = r.conn.Close() })
	go func() {
		for number := uint32(0); ; number++ {
			r.mu.Lock()
			r.sent = append(r.sent, time.Now())
			r.mu.Unlock()
			if _, err := r.conn.Write(binary.BigEndian.AppendUint32(nil, number)); errors.Is(err, net.ErrClosed) {
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	}()
	go func() {
		for reply := make([]byte, 4); ; {
			_, err := r.conn.Read(reply)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				number := int(binary.BigEndian.Uint32(reply))
				r.mu.Lock()
				r.answered[number] = true
				r.latest = r.sent[number]
				r.mu.Unlock()
			}
		}
	}()
	r.awaitAnswer()
	return r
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
	var o outage
	r.awaitAnswer()
	_ = r.conn.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	last := -1
	for number, at := range r.sent {
		if !r.answered[number] {
			continue
		}
		if last >= 0 && number > last+1 {
			o.lost = o.lost + number - last - 1
			o.longest = max(o.longest, at.Sub(r.sent[last]))
		}
		last = number
		o.sent = number + 1
	}
	return o
}
