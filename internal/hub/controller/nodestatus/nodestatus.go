// Package nodestatus records in each lease what its Node shows: whether it exists, is Ready, and which k3s it runs.
package nodestatus

import (
	"context"
	"log/slog"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/cluster"
	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/ownership"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Nodes reads from the API itself.
type Nodes interface {
	Get(ctx context.Context, name string) (*kube.Node, error)
}

// Metrics counts what the controller sees.
type Metrics interface {
	ObserveJoin(took time.Duration)
}

// Controller is safe for concurrent use.
type Controller struct {
	Store   store.Store
	Tracker *members.Tracker
	Cache   controller.NodeCache
	Nodes   Nodes
	Leader  controller.Leader
	Metrics Metrics
	Log     *slog.Logger
}

// Run records each change of a Node while this hub leads, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	controller.Loop{
		Pass:    c.pass,
		Wake:    c.Cache.NodesChanged,
		Warning: "cannot record the state of the cluster's Nodes",
		Log:     c.Log,
	}.Run(ctx)
}

func (c *Controller) pass(ctx context.Context) error {
	nodes, current := c.Cache.View()
	if !current || !c.Leader.Leads() {
		return nil
	}
	return c.RecordAll(ctx, nodes)
}

// RecordAll brings every lease up to date with the cached Nodes.
func (c *Controller) RecordAll(ctx context.Context, nodes cluster.View) error {
	now := time.Now()
	changes := map[protocol.Fingerprint]store.Amendment{}
	for key, lease := range c.Store.Snapshot().Leases.All() {
		alive := c.Tracker.Get(lease).Heard
		if lease.State == registry.Leaving || ownership.Seen(lease, nodes.Node(lease.Name), alive, now) == lease {
			continue
		}
		// The Node is looked up again, since a write that has to be repeated may come much later.
		changes[key] = func(l *registry.Lease) { *l = ownership.Seen(*l, nodes.Node(l.Name), alive, now) }
	}
	err := store.AmendAll(ctx, c.Store, changes)

	leases := c.Store.Snapshot().Leases
	for key := range changes {
		lease, _ := leases.Get(key)
		c.countJoin(lease, now)
	}
	return err
}

// Refresh reads a lease's Node from the API itself, and records what that shows. The Node is nil if there is none.
func (c *Controller) Refresh(ctx context.Context, lease registry.Lease) (registry.Lease, *kube.Node, error) {
	return c.refresh(ctx, lease, c.Tracker.Get(lease).Heard)
}

// RefreshCaller is Refresh for a machine that is speaking to the hub, and so is alive.
func (c *Controller) RefreshCaller(ctx context.Context, lease registry.Lease) (registry.Lease, *kube.Node, error) {
	return c.refresh(ctx, lease, true)
}

func (c *Controller) refresh(ctx context.Context, lease registry.Lease, alive bool) (
	registry.Lease, *kube.Node, error) {
	node, err := c.Nodes.Get(ctx, lease.Name)
	if err != nil {
		return registry.Lease{}, nil, err
	}
	now := time.Now()
	hadJoined := !lease.Joined.IsZero()
	lease, err = store.Amend(ctx, c.Store, store.Deferred, lease.Key, func(l *registry.Lease) {
		*l = ownership.Seen(*l, node, alive, now)
	})
	if err != nil {
		return registry.Lease{}, nil, err
	}
	if !hadJoined {
		c.countJoin(lease, now)
	}
	return lease, node, nil
}

// countJoin counts a join once: only the call that first saw the Node Ready has put its own time into the lease.
func (c *Controller) countJoin(lease registry.Lease, seenAt time.Time) {
	if lease.Joined.Equal(seenAt) {
		c.Metrics.ObserveJoin(max(lease.Joined.Sub(lease.Enrolled), 0))
	}
}
