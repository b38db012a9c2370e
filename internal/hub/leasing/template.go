// Package leasing has what both an enrolment and the operator's commands need to give a machine a place on the tunnel:
// the addresses that are free, and the lease as it goes on the wire.
package leasing

import (
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/address"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Hubs tells which hubs a lease names.
type Hubs interface {
	Roster() []registry.Hub
}

// Template makes leases as they go on the wire. It is safe for concurrent use.
type Template struct {
	cfg     config.Hub
	network address.Network
	hubs    Hubs
	// cached is kept since a lease takes a public key or two, and every worker asks at each change of the list.
	cached atomic.Pointer[leaseForRoster]
}

type leaseForRoster struct {
	lease  protocol.Lease
	roster []registry.Hub
}

// NewTemplate returns the template of a hub with these settings.
func NewTemplate(cfg config.Hub, hubs Hubs) *Template {
	return &Template{cfg: cfg, network: address.Network{Own: cfg.Address, Own6: cfg.Address6}, hubs: hubs}
}

// Common returns the part of a lease that is the same for all workers, and needs no k3s. Callers must not change it.
func (t *Template) Common() *protocol.Lease {
	roster := t.hubs.Roster()
	cached := t.cached.Load()
	if cached == nil || !slices.Equal(cached.roster, roster) {
		cached = &leaseForRoster{lease: t.build(roster), roster: roster}
		t.cached.Store(cached)
	}
	return &cached.lease
}

// At returns Common with a machine's addresses.
func (t *Template) At(addr netip.Addr) protocol.Lease {
	lease := *t.Common()
	prefixes := t.network.Prefixes(addr)
	lease.Address = prefixes[0]
	if len(prefixes) > 1 {
		lease.Address6 = prefixes[1]
	}
	return lease
}

// build leaves this hub first among the peers, with the whole range, since it is the one that the worker is sure to
// reach.
func (t *Template) build(roster []registry.Hub) protocol.Lease {
	lease := t.cfg.Lease()
	for _, hub := range roster {
		isSelf := hub.Address == t.cfg.Address.Addr()
		if hub.State == registry.Arriving && !isSelf {
			continue
		}
		lease.Roster = append(lease.Roster, protocol.Hub{
			Name:      hub.Name,
			Address:   hub.Address,
			PublicKey: hub.PublicKey,
			Endpoint:  hub.Endpoint,
			Server:    t.serverURL(hub.Address),
		})
		if isSelf {
			continue
		}
		lease.Hubs = append(lease.Hubs, hub.Endpoint)
		lease.Peers = append(lease.Peers, protocol.Peer{
			PublicKey:  hub.PublicKey,
			Endpoint:   hub.Endpoint,
			AllowedIPs: t.network.HostRanges(hub.Address),
		})
		lease.MTU = min(lease.MTU, hub.MTU) // Hubs that gave different MTUs would restart k3s at each change of hub.
	}
	if len(lease.Peers) == 1 { // The protocol leaves out a roster that has only the hub which gives the lease.
		lease.Roster = nil
	}
	return lease
}

// serverURL returns where the k3s beside a hub answers. All servers have the same port.
func (t *Template) serverURL(hub netip.Addr) string {
	cfg := t.cfg.Config
	cfg.Address = netip.PrefixFrom(hub, cfg.Address.Bits())
	return cfg.ServerURL()
}
