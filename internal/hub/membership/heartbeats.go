package membership

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/liveness"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// ReadHeartbeats also brings this hub's own record up to date. So a new hub counts as serving only once its rounds run,
// and with them its heartbeats.
func (e *etcd) ReadHeartbeats(ctx context.Context, watched time.Duration) (liveness.Heartbeats, error) {
	if err := e.store.Stale(); err != nil {
		return nil, err
	}
	objects, err := e.api.objects()
	if err != nil {
		return nil, err
	}
	read, leaderName, err := objects.Heartbeats(ctx)
	if err != nil {
		return nil, err
	}

	e.mu.Lock()
	before := e.heartbeats
	after := before.AfterRound(asHeartbeats(read), e.store.Snapshot().Roster(), e.address, watched)
	e.heartbeats = after
	e.leaderName = leaderName
	e.mu.Unlock()
	if !slices.Equal(before.OutOfTouch(), after.OutOfTouch()) {
		e.changed.Send()
	}
	return after, e.register(ctx)
}

func asHeartbeats(read map[netip.Addr]kube.Heartbeat) liveness.Heartbeats {
	heartbeats := liveness.Heartbeats{}
	for hub, heartbeat := range read {
		unheard := make(map[netip.Addr]bool, len(heartbeat.Unheard))
		for _, member := range heartbeat.Unheard {
			unheard[member] = true
		}
		heartbeats[hub] = liveness.Heartbeat{Version: heartbeat.Version, Unheard: unheard}
	}
	return heartbeats
}

// register stores this hub as serving, with its settings and keys as they are now.
func (e *etcd) register(ctx context.Context) error {
	if _, outdated := e.ownRecord(e.store.Snapshot()); !outdated {
		return nil
	}
	_, err := store.Update(ctx, e.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		if self, outdated := e.ownRecord(r); outdated {
			return r.WithHub(self), nil
		}
		return r, nil
	})
	return err
}

// ownRecord returns what the records should say of this hub. A hub that was removed must not put itself back, and a
// founder's record is the store's to finish.
func (e *etcd) ownRecord(records registry.Records) (self registry.Hub, outdated bool) {
	stored, found := records.HubAt(e.address)
	if !found || stored.State == registry.Founding {
		return registry.Hub{}, false
	}
	self = registry.Hub{Name: stored.Name, Address: e.address, Added: stored.Added, Profile: e.profile}
	return self, self != stored
}

func (e *etcd) SendHeartbeat(ctx context.Context, unheard []netip.Addr) error {
	objects, err := e.api.objects()
	if err != nil {
		return err
	}
	return objects.SendHeartbeat(ctx, e.address, unheard)
}

func (e *etcd) lastHeartbeats() liveness.Heartbeats {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.heartbeats
}

// inTouch reports whether a hub is known to have the cluster's records as they are now.
func (e *etcd) inTouch(address netip.Addr) bool {
	if e.store.Stale() != nil {
		return false
	}
	heartbeat, known := e.lastHeartbeats()[address]
	return address == e.address || known && heartbeat.InTouch()
}

// StaleHubs names only this hub while it is stale itself, since it then knows nothing of the others.
func (e *etcd) StaleHubs() []netip.Addr {
	if e.store.Stale() != nil {
		return []netip.Addr{e.address}
	}
	return e.lastHeartbeats().OutOfTouch()
}
