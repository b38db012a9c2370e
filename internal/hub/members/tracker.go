// Package members holds what the running hub has seen of each member, and lists the members with that.
package members

import (
	"maps"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Tracker holds the liveness of each lease. The zero value is ready to use, and is safe for concurrent use.
type Tracker struct {
	mu     sync.Mutex
	states map[protocol.Fingerprint]liveness.State
}

// Get returns a lease's liveness.
func (t *Tracker) Get(lease registry.Lease) liveness.State {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.getLocked(lease)
}

func (t *Tracker) getLocked(lease registry.Lease) liveness.State {
	if state, found := t.states[lease.Key]; found {
		return state
	}
	return liveness.New(lease)
}

// Update changes a lease's liveness, and returns the result. The change runs under a lock, and must only compute.
func (t *Tracker) Update(lease registry.Lease, change func(liveness.State) liveness.State) liveness.State {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.states == nil {
		t.states = map[protocol.Fingerprint]liveness.State{}
	}
	state := change(t.getLocked(lease))
	t.states[lease.Key] = state
	return state
}

// Called notes a request from the holder of a lease.
func (t *Tracker) Called(lease registry.Lease) {
	t.Update(lease, func(state liveness.State) liveness.State { return state.Called(lease) })
}

// LastHandshake returns the last one that this hub has observed. While another hub hears the member, it returns now.
func (t *Tracker) LastHandshake(lease registry.Lease) time.Time {
	state := t.Get(lease)
	if state.HeardElsewhere {
		return time.Now()
	}
	return state.Handshake
}

// Forget drops a lease's liveness, so that a new lease of the same key starts afresh.
func (t *Tracker) Forget(key protocol.Fingerprint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.states, key)
}

// Retain forgets each key that is not wanted.
func (t *Tracker) Retain(wanted func(protocol.Fingerprint) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.states, func(key protocol.Fingerprint, _ liveness.State) bool { return !wanted(key) })
}
