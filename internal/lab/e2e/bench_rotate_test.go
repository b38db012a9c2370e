//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// silenceMeter sends echo requests from one host to the hub, and notes the longest time between two answers.
type silenceMeter struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

// run sends a request about every 100 ms, until conn is closed.
func (m *silenceMeter) run(conn net.Conn, echo []byte) {
	buffer := make([]byte, 100)
	for {
		_, _ = conn.Write(echo) // A write fails while the link has no peer.
		_ = conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, err := conn.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			m.noteAnswer()
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (m *silenceMeter) noteAnswer() {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.longest = max(m.longest, now.Sub(m.last))
	m.last = now
}

func (m *silenceMeter) answeredAfter(moment time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.last.After(moment)
}

func (m *silenceMeter) longestSilence() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.longest
}

// longestSilence runs work while each host sends echoes to the hub, and returns the longest that any went unanswered.
func longestSilence(b *testing.B, hosts []*lab.Host, work func()) time.Duration {
	meters := make([]*silenceMeter, len(hosts))
	for i, host := range hosts {
		conn, echo := dialICMP(b, host)
		defer conn.Close()
		meters[i] = &silenceMeter{last: time.Now()}
		go meters[i].run(conn, echo)
	}

	work()
	done := time.Now().Add(time.Second)
	for _, meter := range meters {
		lab.Eventually(b, "a worker has its answers again", func() bool { return meter.answeredAfter(done) })
	}

	var longest time.Duration
	for _, meter := range meters {
		longest = max(longest, meter.longestSilence())
	}
	return longest
}

func BenchmarkRotation(b *testing.B) {
	const workers = 50
	s := newBooter(b)
	hosts := make([]*lab.Host, workers)
	for i := range hosts {
		hosts[i] = s.network.NewHost(b, "ec2")
		hosts[i].PlayEC2(s.instance(s.userData))
		hosts[i].Start("nice", "-n19", "wgjoin", "run", "--start-k3s=false").Await("ready for k3s")
	}

	restart := func() {
		s.hub.Service.Stop(syscall.SIGTERM)
		s.hub.StartService()
	}
	settle := func() {
		time.Sleep(5 * time.Second)
		lab.Eventually(b, "all have followed", func() bool {
			for _, member := range s.hub.Leases() {
				if member.Lease != report.LeaseCurrent {
					return false
				}
			}
			return true
		})
	}

	var rotated, restarted []time.Duration
	for range 5 {
		settle()
		restarted = append(restarted, longestSilence(b, hosts, restart))
		settle()
		s.hub.Must("wgjoin", "hub", "rotate-keys", "--no-start")
		rotated = append(rotated, longestSilence(b, hosts, restart))
		settle()
		s.hub.Must("wgjoin", "hub", "rotate-keys", "--no-start", "--retire")
		restart()
	}

	result("The longest pause of any of 50 workers' traffic through the hub",
		fmt.Sprintf("in a rotation %s, in a plain restart %s", spread(rotated), spread(restarted)),
		"a few seconds: at most 5 s", slices.Max(rotated) <= 5*time.Second)
}
