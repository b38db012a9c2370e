package control

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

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
		err = c.saveMarks(ctx, client, l, node)
	}
	if err == nil && l.Owns(node) {
		l.NodeUID, err = node.UID, client.Nodes().Delete(ctx, l.Name, node.UID)
	}
	if err == nil {
		err = client.Tokens().Delete(ctx, l.TokenID)
	}
	if err == nil && (node == nil || l.Owns(node)) {
		// k3s before late 2025 keeps the password of a node that never registered, which would block its name.
		err = client.Nodes().DeletePassword(ctx, l.Name)
	}
	if err != nil {
		return err
	}
	id := fmt.Sprintf("wgjoin-%s.%x", l.TokenID, l.Enrolled.UnixNano())
	message := fmt.Sprintf("%s at %s: %s", l.Name, l.Address, l.Error)
	err = client.Nodes().RecordEvent(ctx, id, kube.Node{Name: l.Name, UID: l.NodeUID}, "RemovedByWgjoin", message)
	if kube.Code(err) != 0 { // A quota on Events must not keep an address.
		c.log.Warn("cannot record an Event", "node", l.Name, "why", err)
		return nil
	}
	return err
}
