// Package uplink gathers the evidence that the hub can be reached. A VPS that has lost its uplink hears no worker, and
// must not take them all for dead.
package uplink

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	probeLimit = 2 * time.Second
	// maxRouters is how many workers' last addresses are probed in a round.
	maxRouters = 3
)

// Probe returns the address that has answered at host:port, or the zero Addr if none has.
type Probe func(ctx context.Context, target string) netip.Addr

// ProbeTCP is the real Probe. It opens a connection and sends nothing. A refusal is an answer too, but an answer from
// this machine itself shows nothing.
func ProbeTCP(ctx context.Context, target string) netip.Addr {
	result := pathprobe.TCP(ctx, target)
	if !result.Answered() || netdump.IsLocal(result.From) {
		return netip.Addr{}
	}
	return result.From
}

// Monitor is safe for concurrent use.
type Monitor struct {
	// Targets are hosts and ports that a hub with an uplink can reach.
	Targets []string
	Probe   Probe
	Log     *slog.Logger

	mu sync.Mutex
	// evidence is the farthest that anything has come from since the last Take.
	evidence liveness.Reachability
	inDoubt  bool
}

// Reached notes that something has arrived from addr.
func (m *Monitor) Reached(addr netip.Addr) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evidence = max(m.evidence, liveness.ReachabilityFrom(addr))
}

// Take returns the evidence since it was last called.
func (m *Monitor) Take() liveness.Reachability {
	m.mu.Lock()
	defer m.mu.Unlock()
	evidence := m.evidence
	m.evidence = liveness.Unreached
	return evidence
}

// Confirm returns the evidence, or more if the leases at stake need more and a probe shows it. After a scale to zero no
// worker is left to be heard, so the hub has to ask somebody else.
func (m *Monitor) Confirm(ctx context.Context, evidence liveness.Reachability,
	atStake []registry.Lease) liveness.Reachability {
	if len(atStake) == 0 {
		return evidence
	}
	needed := evidence
	var routers []string
	for _, lease := range atStake {
		distance := liveness.Distance(lease)
		if distance <= evidence {
			continue
		}
		needed = max(needed, distance)
		// The router in front of a dead worker may still be there, and refuse the connection.
		router := netip.AddrPortFrom(liveness.LastSeenAt(lease), protocol.DefaultPort)
		if router.IsValid() && len(routers) < maxRouters && !slices.Contains(routers, router.String()) {
			routers = append(routers, router.String())
		}
	}

	targets := slices.Concat(m.Targets, routers)
	if needed > evidence {
		evidence = max(evidence, m.probeAll(ctx, targets, needed))
	}
	if ctx.Err() == nil {
		m.logChange(evidence < needed, targets)
	}
	return evidence
}

// probeAll returns as soon as one target has shown enough.
func (m *Monitor) probeAll(ctx context.Context, targets []string, enough liveness.Reachability) liveness.Reachability {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	answers := make(chan netip.Addr, len(targets))
	for _, target := range targets {
		go func() { answers <- m.Probe(ctx, target) }()
	}
	shown := liveness.Unreached
	for range targets {
		shown = max(shown, liveness.ReachabilityFrom(<-answers))
		if shown >= enough {
			break
		}
	}
	return shown
}

func (m *Monitor) logChange(inDoubt bool, asked []string) {
	m.mu.Lock()
	changed := inDoubt != m.inDoubt
	m.inDoubt = inDoubt
	m.mu.Unlock()
	if !changed {
		return
	}
	if inDoubt {
		m.Log.Warn("the hub may have no uplink, so it counts no silence", "asked", strings.Join(asked, " "))
	} else {
		m.Log.Info("the hub has its uplink, and counts silence again")
	}
}
