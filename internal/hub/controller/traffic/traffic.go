// Package traffic reads the link's counters, and so notes which members the hub hears, and from which endpoints.
package traffic

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Uplink gathers the evidence that the hub can be reached.
type Uplink interface {
	Reached(addr netip.Addr)
}

// Observer has no loop: whoever needs fresh facts calls it. It is safe for concurrent use.
type Observer struct {
	Store   store.Store
	Tracker *members.Tracker
	Link    members.Link
	Uplink  Uplink

	mu sync.Mutex
	// endpoints are those at which this hub saw the members at the last call that could store them. The map is
	// replaced, and never changed.
	endpoints map[protocol.Fingerprint]netip.AddrPort
}

// Observe notes each member's traffic, handshake and endpoint. It fails only if the link cannot be read: what the store
// does not take in time is left for the next call.
func (o *Observer) Observe(ctx context.Context) error {
	peers, err := o.Link.Peers()
	if err != nil {
		return err
	}
	o.mu.Lock()
	before := o.endpoints
	o.mu.Unlock()

	records := o.Store.Snapshot()
	endpoints := make(map[protocol.Fingerprint]netip.AddrPort, len(peers))
	changes := map[protocol.Fingerprint]store.Amendment{}
	for _, peer := range peers {
		lease, found := records.ByWireGuardKey(peer.PublicKey.String())
		if !found {
			continue
		}
		endpoint := netdump.AddrPort(peer.Endpoint)
		endpoints[lease.Key] = endpoint
		handshake := o.track(lease, peer, endpoint)
		if worthStoring(lease, endpoint, before[lease.Key]) {
			changes[lease.Key] = func(l *registry.Lease) {
				l.Endpoint = endpoint
				l.Handshake = handshake
			}
		}
	}

	ctx, cancel := context.WithTimeout(ctx, controller.Period)
	defer cancel()
	if store.AmendAll(ctx, o.Store, changes) == nil {
		o.mu.Lock()
		o.endpoints = endpoints
		o.mu.Unlock()
	}
	return nil
}

// track returns the member's last handshake.
func (o *Observer) track(lease registry.Lease, peer wgtypes.Peer, endpoint netip.AddrPort) time.Time {
	var heard bool
	state := o.Tracker.Update(lease, func(state liveness.State) liveness.State {
		heard = state.HasNewTraffic(peer.ReceiveBytes)
		return state.Observe(peer.LastHandshakeTime, peer.ReceiveBytes)
	})
	if heard {
		o.Uplink.Reached(endpoint.Addr())
	}
	return state.Handshake
}

// worthStoring picks the first handshake, and one from a new endpoint: the others come every two minutes. Some NATs
// show each hub another port, so a hub writes an endpoint only if it has seen that change itself.
func worthStoring(lease registry.Lease, endpoint, seenBefore netip.AddrPort) bool {
	if !endpoint.IsValid() {
		return false
	}
	moved := endpoint != seenBefore && endpoint != lease.Endpoint
	return moved || lease.Handshake.IsZero()
}
