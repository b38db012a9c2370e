// Package drain cordons and drains the Node of a worker that has had notice from its cloud, or is being taken down.
package drain

import (
	"context"
	"log/slog"

	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/ownership"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Nodes writes through the API.
type Nodes interface {
	// Drain makes one pass of a drain, or with no reason lifts an earlier drain's cordon.
	Drain(ctx context.Context, node *kube.Node, reason string, force bool) (protocol.Remaining, error)
}

// NodeStatus brings a lease up to date with its Node.
type NodeStatus interface {
	RefreshCaller(ctx context.Context, lease registry.Lease) (registry.Lease, *kube.Node, error)
}

// Lifecycle tells an instance's group that it need not wait any longer.
type Lifecycle interface {
	NoteDrain(lease registry.Lease, drained bool)
}

// Controller has no loop: the worker repeats its notice until no pod remains. It is safe for concurrent use.
type Controller struct {
	Store     store.Store
	Tracker   *members.Tracker
	Nodes     Nodes
	Status    NodeStatus
	Lifecycle Lifecycle
	Log       *slog.Logger
}

// lifted is the kind of a notice that takes the last one back.
const lifted protocol.NoticeKind = ""

// knownKind takes a kind that a later wgjoin has added for Stop.
func knownKind(kind protocol.NoticeKind) protocol.NoticeKind {
	if kind == lifted || kind == protocol.Rebalance || kind.Final() {
		return kind
	}
	return protocol.Stop
}

// Drain records a notice and makes one pass of its drain, or lifts the last notice.
func (c *Controller) Drain(ctx context.Context, lease registry.Lease, notice protocol.Notice) (
	protocol.Remaining, error) {
	kind := knownKind(notice.Kind)
	noted, err := store.Amend(ctx, c.Store, store.Durable, lease.Key, func(l *registry.Lease) { l.Notice = kind })
	if err != nil {
		return protocol.Remaining{}, err
	}
	c.Tracker.Called(noted)
	c.logNews(lease, noted.Notice)

	left, err := c.pass(ctx, lease, kind, notice.Expired)
	current, _ := c.Store.Snapshot().Leases.Get(lease.Key)
	if kind != lifted && current.Notice == lifted { // The notice was lifted meanwhile, maybe before the cordon landed.
		left, err = c.pass(ctx, lease, lifted, false)
		noted.Notice = lifted
	}
	c.Lifecycle.NoteDrain(noted, err == nil && left == protocol.Remaining{})
	return left, err
}

func (c *Controller) logNews(before registry.Lease, kind protocol.NoticeKind) {
	switch kind {
	case before.Notice:
	case lifted:
		c.Log.Info("notice", "node", before.Name, "kind", "lifted")
	default:
		c.Log.Info("notice", "node", before.Name, "kind", kind)
	}
}

func (c *Controller) pass(ctx context.Context, lease registry.Lease, kind protocol.NoticeKind, force bool) (
	protocol.Remaining, error) {
	lease, node, err := c.Status.RefreshCaller(ctx, lease)
	if err != nil || !ownership.Owns(lease, node) {
		return protocol.Remaining{}, err
	}
	return c.Nodes.Drain(ctx, node, string(kind), force)
}
