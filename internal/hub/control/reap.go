package control

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Round is how often the hub looks at its link and its members.
const Round = 5 * time.Second

// Reap makes rounds until ctx ends. It counts only the pause between two rounds that both saw the link and the API.
func (c *Controller) Reap(ctx context.Context, linkUp func() bool) {
	var repeats progress.Repeats
	pause := min(Round, cmp.Or(c.reapAfter/5, Round))
	for watched := time.Duration(0); ctx.Err() == nil; {
		saw, err := c.Round(ctx, watched)
		if err == nil {
			err = *cmp.Or(c.queue.failure.Swap(nil), &err)
		}
		repeats.Trouble(ctx, err, func(why string) { c.log.Warn("cannot follow the cluster's Nodes", "why", why) })
		watched = 0
		select {
		case <-ctx.Done():
		case <-c.Cluster.wake:
		case <-time.After(pause):
			if saw && linkUp() {
				watched = pause
			}
		}
	}
}

// Round adds the time watched to each member's silence, queues them all, and calls those that seem to be gone.
// It counts nothing, and returns false, unless it sees the link and the Nodes. The Nodes' cache lasts until ctx ends.
func (c *Controller) Round(ctx context.Context, watched time.Duration) (saw bool, err error) {
	_, linkErr := c.Peers.Observe(ctx)
	err = cmp.Or(linkErr, c.Cluster.probe(ctx))
	nodes, leases, reach := c.Cluster.Cache(), c.store.Snapshot().Leases, c.Uplink.take()
	if err != nil || !nodes.Synced() {
		return false, err
	}
	c.members.forget(func(key protocol.Fingerprint) bool { return !c.store.Snapshot().Leases.Has(key) })
	if err := c.confer(ctx, watched); err != nil {
		return false, err
	}
	if !c.Hubs.Reaps() {
		c.standBy(watched)
		return true, nil
	}
	var seen, atStake []registry.Lease
	for _, l := range leases.All() {
		l, err = c.see(ctx, l, nodes.Node(l.Name), false)
		if err != nil {
			return false, err
		}
		mayGo := c.reapAfter != 0 || l.Notice.Final()
		seen = append(seen, l)
		if watched > 0 && mayGo && c.members.get(l).AtStake(l, nodes.Node(l.Name)) {
			atStake = append(atStake, l)
		}
	}
	orphans := c.findOrphans(nodes)
	reach = c.Uplink.confirm(ctx, reach, append(atStake, orphans...))
	missed, suspects := c.count(seen, watched, reach)
	c.instances.ask(append(missed, orphans...))
	c.Peers.Call(ctx, suspects)
	return true, errors.Join(c.reapOrphans(ctx, orphans, watched, reach), c.markUnscaled(ctx, nodes))
}

// count adds a round to each lease and queues it. It returns those to ask the cloud about, and those to call.
func (c *Controller) count(leases []registry.Lease, watched time.Duration, reach registry.Reach) (
	missed []registry.Lease, suspects []netip.Addr) {
	for _, l := range leases {
		m := c.members.change(l, func(m *member) {
			m.Liveness = m.After(l, watched, reach).Told(l, c.instances.stateOf(l))
		})
		c.queue.Add(l.Key)
		if l.State == registry.Leaving {
			continue
		}
		if m.Missed() {
			missed = append(missed, l)
		}
		// A call spares the cloud any question about a member that is only idle.
		mayBeIdle := m.Quiet > 0 && l.Endpoint.IsValid() && m.Instance != cloud.Stopped && c.instances.idOf(l) != ""
		if mayBeIdle || m.Suspect(l) {
			suspects = append(suspects, l.Address)
		}
	}
	return missed, suspects
}

// reap removes a member that the cache shows as gone, if the API itself agrees.
func (c *Controller) reap(ctx context.Context, l registry.Lease) error {
	_, node, err := c.Cluster.Node(ctx, l.Name)
	if err == nil {
		_, err = c.see(ctx, l, node, false)
	}
	if err != nil {
		return err
	}
	live := c.members.get(l).Liveness
	records, err := store.Update(ctx, c.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		l, _ := r.Leases.Get(l.Key)
		if cause, why := registry.Judge(l, node, live, c.reapAfter); cause != "" && l.State != registry.Leaving {
			return r.StartRemoval(l.Key, cause, why, false), nil
		}
		return r, nil
	})
	l, _ = records.Leases.Get(l.Key)
	if err == nil && l.State == registry.Leaving {
		return c.finishRemoval(ctx, l)
	}
	return err
}
