package hubfake

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// Hubs is a membership that the test decides. The zero value is a single hub, which leads.
type Hubs struct {
	changed broadcast.Signal

	mu      sync.Mutex
	follows bool
	others  []registry.Hub
}

// Hub returns another hub, at the address with this number.
func Hub(name string, number int, endpoint string) registry.Hub {
	profile := registry.Profile{PublicKey: WireGuardKey(name).String(), Endpoint: endpoint, MTU: 1420}
	return registry.Hub{Name: name, Address: Address(number), Profile: profile}
}

// SetOthers replaces the hubs beside this one.
func (h *Hubs) SetOthers(others ...registry.Hub) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.others = others
	h.changed.Send()
}

// SetLeads makes this hub the leader, or another.
func (h *Hubs) SetLeads(leads bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.follows = !leads
	h.changed.Send()
}

// Leads reports whether this hub does.
func (h *Hubs) Leads() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.follows
}

// Roster begins with this hub.
func (h *Hubs) Roster() []registry.Hub {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]registry.Hub{{Address: Address(1)}}, h.others...)
}

// Changed returns a channel that is closed when the test next changes something.
func (h *Hubs) Changed() <-chan struct{} { return h.changed.Next() }

// Metrics keeps what is counted.
type Metrics struct {
	mu       sync.Mutex
	removals []registry.Cause
	joins    []time.Duration
}

// CountRemoval notes a removal.
func (m *Metrics) CountRemoval(cause registry.Cause) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removals = append(m.removals, cause)
}

// ObserveJoin notes a join.
func (m *Metrics) ObserveJoin(took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joins = append(m.joins, took)
}

// Removals returns the cause of each so far.
func (m *Metrics) Removals() []registry.Cause {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.removals)
}

// Joins returns how long each has taken.
func (m *Metrics) Joins() []time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.joins)
}

// Start runs a loop until the test ends, and then waits for it.
func Start(t testing.TB, loop func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { loop(t.Context()) })
	t.Cleanup(running.Wait)
}
