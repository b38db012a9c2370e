package control

import (
	"cmp"
	"context"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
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
	c.Called(noted)
	if noted.Notice != l.Notice {
		c.log.Info("notice", "node", l.Name, "kind", cmp.Or(kind, "lifted"))
	}
	left, err := c.drain(ctx, l, kind, notice.Expired)
	if now, _ := c.store.Snapshot().Leases.Get(l.Key); kind != "" && now.Notice == "" {
		left, err = c.drain(ctx, l, "", false) // The notice was lifted meanwhile, maybe before our cordon landed.
	}
	c.noteDrain(noted, err == nil && left == protocol.Remaining{})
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
	return client.Nodes().Drain(ctx, node, string(kind), force)
}
