package uplink

import (
	"context"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

func seenAt(addresses ...string) []registry.Lease {
	var leases []registry.Lease
	for _, addr := range addresses {
		leases = append(leases, registry.Lease{Source: netip.MustParseAddr(addr)})
	}
	return leases
}

func TestEvidenceIsTheFarthestSinceItWasLastTaken(t *testing.T) {
	var monitor Monitor
	monitor.Reached(netip.MustParseAddr("198.51.100.1"))
	monitor.Reached(netip.MustParseAddr("192.168.0.2"))
	assert.Equal(t, liveness.FromInternet, monitor.Take())
	assert.Equal(t, liveness.Unreached, monitor.Take())
}

func TestTheHubProbesOnlyWhenALeaseNeedsMoreEvidence(t *testing.T) {
	const sts = "sts.test:443"
	for name, c := range map[string]struct {
		atStake []registry.Lease
		// answers has the address from which a target answers. All others are silent.
		answers map[string]string
		asked   []string
		want    liveness.Reachability
		takes   time.Duration
	}{
		"nobody is at stake":   {want: liveness.FromPrivate},
		"the LAN shows enough": {atStake: seenAt("192.168.0.9"), want: liveness.FromPrivate},
		"one answer will do": {
			atStake: seenAt("198.51.100.1"),
			answers: map[string]string{sts: "203.0.113.1"},
			asked:   []string{sts, "198.51.100.1:51820"},
			want:    liveness.FromInternet,
		},
		"a private answer will not, and three routers are tried": {
			atStake: seenAt("198.51.100.1", "198.51.100.1", "198.51.100.2", "198.51.100.3", "198.51.100.4"),
			answers: map[string]string{sts: "10.0.0.1"},
			asked:   []string{sts, "198.51.100.1:51820", "198.51.100.2:51820", "198.51.100.3:51820"},
			want:    liveness.FromPrivate,
			takes:   probeLimit,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var asked []string
			probe := func(ctx context.Context, target string) netip.Addr {
				mu.Lock()
				asked = append(asked, target)
				mu.Unlock()
				if from, answers := c.answers[target]; answers {
					return netip.MustParseAddr(from)
				}
				<-ctx.Done()
				return netip.Addr{}
			}
			monitor := &Monitor{Targets: []string{sts}, Probe: probe, Log: hubfake.Quiet()}
			began := time.Now()
			assert.Equal(t, c.want, monitor.Confirm(t.Context(), liveness.FromPrivate, c.atStake), name)
			assert.Equal(t, c.takes, time.Since(began), name)
			synctest.Wait()
			assert.ElementsMatch(t, c.asked, asked, name)
		})
	}
}
