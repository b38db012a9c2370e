package control

import (
	"maps"
	"net/netip"
	"sync"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// member is what is known of a lease only while the hub runs.
type member struct {
	registry.Liveness
	token Token
	// endpoint is the one at which this hub has last seen it.
	endpoint netip.AddrPort
	// drained says that its notice has been met.
	drained bool
}

type members struct {
	mu    sync.Mutex
	byKey map[protocol.Fingerprint]member
}

func (all *members) get(l registry.Lease) member { return all.change(l, func(*member) {}) }

func (all *members) change(l registry.Lease, change func(*member)) member {
	all.mu.Lock()
	defer all.mu.Unlock()
	m, found := all.byKey[l.Key]
	if !found {
		m.Liveness = registry.NewLiveness(l)
	}
	change(&m)
	all.byKey[l.Key] = m
	return m
}

// forget drops those whose key is no longer wanted.
func (all *members) forget(unwanted func(protocol.Fingerprint) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.byKey, func(key protocol.Fingerprint, _ member) bool { return unwanted(key) })
}
