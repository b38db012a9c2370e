//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// longestSilence runs work while each host sends echoes to the hub, and returns the longest that any went unanswered.
func longestSilence(b *testing.B, hosts []*lab.Host, work func()) time.Duration {
	var longest atomic.Int64
	last := make([]atomic.Pointer[time.Time], len(hosts))
	echo, err := (&icmp.Message{Type: ipv4.ICMPTypeEcho, Body: &icmp.Echo{ID: 1}}).Marshal(nil)
	require.NoError(b, err)
	for i, host := range hosts {
		conn, err := host.Dial(b.Context(), "ip4:1", lab.TunnelAddress)
		require.NoError(b, err)
		defer conn.Close()
		last[i].Store(new(time.Now()))
		go func() {
			for buffer := make([]byte, 100); ; {
				_, _ = conn.Write(echo) // It fails while the link has no peer.
				_ = conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
				_, err := conn.Read(buffer)
				if errors.Is(err, net.ErrClosed) {
					return
				}
				if err == nil {
					gap := int64(time.Since(*last[i].Swap(new(time.Now()))))
					for old := longest.Load(); gap > old && !longest.CompareAndSwap(old, gap); {
						old = longest.Load()
					}
					time.Sleep(100 * time.Millisecond)
				}
			}
		}()
	}
	work()
	done := time.Now().Add(time.Second)
	for i := range hosts {
		lab.Eventually(b, "a worker has its answers again", func() bool { return last[i].Load().After(done) })
	}
	return time.Duration(longest.Load())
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
			return !slices.ContainsFunc(slices.Collect(maps.Values(s.hub.Leases())),
				func(m report.Member) bool { return m.Lease != report.LeaseCurrent })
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
