package control

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Drain notes a notice and makes one pass of its drain, or lifts the last notice. A pass
// can be slow, so it runs outside the queue, where many at once would hold up other leases.
func (c *Controller) Drain(ctx context.Context, l registry.Lease, notice protocol.Notice) (protocol.Remaining, error) {
	kind := notice.Kind
	if !kind.Final() && kind != "" && kind != protocol.Rebalance {
		kind = protocol.Stop
	}
	noted, err := store.Amend(ctx, c.store, store.Durable, l.Key, func(l *registry.Lease) { l.Notice = kind })
	if err != nil {
		return protocol.Remaining{}, err
	}
	if c.Called(noted); noted.Notice != l.Notice {
		c.log.Info("notice", "node", l.Name, "kind", cmp.Or(kind, "lifted"))
	}
	left, err := c.drain(ctx, l, kind, notice.Expired)
	if now, _ := c.store.Snapshot().Leases.Get(l.Key); kind != "" && now.Notice == "" {
		left, err = c.drain(ctx, l, "", false) // The notice was lifted meanwhile, maybe before our cordon landed.
	}
	return left, ClusterDown(err)
}

func (c *Controller) drain(ctx context.Context, l registry.Lease, kind protocol.NoticeKind, force bool) (
	none protocol.Remaining, _ error) {
	client, node, err := c.Cluster.Node(ctx, l.Name)
	if err == nil {
		l, err = c.see(ctx, l, node, true)
	}
	if err != nil || !l.Owns(node) {
		return none, err
	}
	return client.Drain(ctx, node, string(kind), force)
}

// Remove finishes the removal of leases that are leaving, and returns an error or nil for each.
// It cuts them all off first, which needs no Kubernetes API. The rounds retry those that fail.
func (c *Controller) Remove(ctx context.Context, leases ...registry.Lease) []error {
	_ = c.Peers.remove(leases...) // finishRemoval makes sure.
	errs := make([]error, len(leases))
	var group sync.WaitGroup
	for i, l := range leases {
		group.Go(func() { errs[i] = c.Reconcile(ctx, l.Key) })
	}
	group.Wait()
	return errs
}

// finishRemoval removes peer, Node, token and node password, and frees the address last.
func (c *Controller) finishRemoval(ctx context.Context, l registry.Lease) error {
	if err := c.Peers.remove(l); err != nil {
		return err
	}
	if err := c.removeFromCluster(ctx, l); err != nil {
		return ClusterDown(fmt.Errorf("remove %s: %w", l.Name, err))
	}
	handshake := c.members.get(l).Handshake
	c.members.forget(func(key protocol.Fingerprint) bool { return key == l.Key })
	_, err := store.Update(ctx, c.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.FinishRemoval(l.Key, handshake, time.Now()), nil
	})
	if err == nil {
		c.metrics.Removals.WithLabelValues(string(l.Cause)).Inc()
		c.log.Info("removed", "node", l.Name, "address", l.Address, "cause", l.Cause, "why", l.Error)
	}
	return err
}

func (c *Controller) removeFromCluster(ctx context.Context, l registry.Lease) error {
	client, node, err := c.Cluster.Node(ctx, l.Name)
	if err == nil && l.Owns(node) {
		l.NodeUID, err = node.UID, client.Delete(ctx, kube.NodePath(l.Name), node.UID)
	}
	if err == nil {
		err = client.DeleteToken(ctx, l.TokenID)
	}
	if err == nil && (node == nil || l.Owns(node)) {
		// k3s before late 2025 keeps the password of a node that never registered, which would block its name.
		err = client.DeletePassword(ctx, l.Name)
	}
	if err != nil {
		return err
	}
	id := fmt.Sprintf("wgjoin-%s.%x", l.TokenID, l.Enrolled.UnixNano())
	message := fmt.Sprintf("%s at %s: %s", l.Name, l.Address, l.Error)
	err = client.Record(ctx, id, kube.Node{Name: l.Name, UID: l.NodeUID}, "RemovedByWgjoin", message)
	if kube.Code(err) != 0 { // A quota on Events must not keep an address.
		c.log.Warn("cannot record an Event", "node", l.Name, "why", err)
		return nil
	}
	return err
}

// Round is how often the hub looks at its link and its members.
const Round = 5 * time.Second

// Reap makes rounds until ctx ends. It counts only the pause between two rounds that both saw the link and the API.
func (c *Controller) Reap(ctx context.Context, linkUp func() bool) {
	var repeats progress.Repeats
	pause := min(Round, cmp.Or(c.reapAfter/5, Round))
	for saw, more := false, true; more; more = retry.Sleep(ctx, pause) {
		var watched time.Duration
		if saw && linkUp() {
			watched = pause
		}
		var err error
		if saw, err = c.Round(ctx, watched); err == nil {
			err = *cmp.Or(c.queue.failure.Swap(nil), &err)
		}
		repeats.Trouble(ctx, err, func(why string) { c.log.Warn("cannot follow the cluster's Nodes", "why", why) })
	}
}

// Round adds the time watched to each member's silence, queues them all, and calls those that seem to be gone.
// It counts nothing, and returns false, unless it sees the link and the Nodes. The Nodes' cache lasts until ctx ends.
func (c *Controller) Round(ctx context.Context, watched time.Duration) (saw bool, err error) {
	_, linkErr := c.Peers.Observe(ctx)
	err = cmp.Or(linkErr, c.Cluster.probe(ctx))
	nodes, leases := c.Cluster.Cache(), c.store.Snapshot().Leases
	if err != nil || !nodes.Synced() {
		return false, err
	}
	c.members.forget(func(key protocol.Fingerprint) bool { return !c.store.Snapshot().Leases.Has(key) })
	var suspects []netip.Addr
	for key, l := range leases.All() {
		if l, err = c.see(ctx, l, nodes.Node(l.Name), false); err != nil {
			return false, err
		}
		m := c.members.change(l, func(m *member) { m.Liveness = m.After(l, watched) })
		if c.queue.Add(key); l.State != registry.Leaving && m.Suspect(l) {
			suspects = append(suspects, l.Address)
		}
	}
	c.Peers.Call(ctx, suspects)
	return true, nil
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
	if l, _ = records.Leases.Get(l.Key); err == nil && l.State == registry.Leaving {
		return c.finishRemoval(ctx, l)
	}
	return err
}
