package control

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// findOrphans returns a stand-in for each lease that a restore has lost, of an ephemeral Node that is not Ready.
func (c *Controller) findOrphans(nodes *kube.NodeCache) (orphans []registry.Lease) {
	records := c.store.Snapshot()
	if c.reapAfter == 0 || records.Gap.Until.IsZero() {
		return nil
	}
	for _, node := range nodes.Nodes() {
		if l, found := records.StandIn(node); found {
			orphans = append(orphans, l)
		}
	}
	return orphans
}

// reapOrphans counts a round for each, and removes the Nodes of those that have not returned in time.
func (c *Controller) reapOrphans(ctx context.Context, orphans []registry.Lease, watched time.Duration,
	reach registry.Reach) (failures error) {
	before := c.orphans
	c.orphans = map[string]registry.Liveness{}
	for _, l := range orphans {
		c.orphans[l.NodeUID] = before[l.NodeUID].After(l, watched, reach).Told(l, c.instances.stateOf(l))
		l.Cause, l.Error = registry.Judge(l, nil, c.orphans[l.NodeUID], c.reapAfter)
		if l.Cause != "" {
			failures = errors.Join(failures, c.reapOrphan(ctx, l))
		}
	}
	return failures
}

// reapOrphan asks the API itself first, as reap does.
func (c *Controller) reapOrphan(ctx context.Context, l registry.Lease) error {
	client, node, err := c.Cluster.Node(ctx, l.Name)
	if node == nil || node.UID != l.NodeUID {
		return err
	}
	if _, still := c.store.Snapshot().StandIn(node); !still {
		return nil
	}
	err = client.Nodes().Delete(ctx, l.Name, l.NodeUID)
	if err == nil {
		c.metrics.Removals.WithLabelValues(string(l.Cause)).Inc()
		c.log.Info("removed a Node whose lease a restore had lost", "node", l.Name, "why", l.Error)
	}
	return err
}
