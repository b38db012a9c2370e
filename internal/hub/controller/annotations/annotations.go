// Package annotations keeps two annotations on Nodes. One says whether the hub reaps the Node, so that a restore of an
// older backup does not lose that fact. The other tells cluster-autoscaler that a Node is in none of its groups, since
// it would log a warning about each such Node at every loop.
package annotations

import (
	"context"
	"log/slog"
	"slices"

	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/ownership"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Nodes writes through the API.
type Nodes interface {
	MarkEphemeral(ctx context.Context, node *kube.Node, ephemeral bool) error
	MarkUnscaled(ctx context.Context, node *kube.Node) error
}

// Hubs tells which Nodes are hubs, and whether this hub leads.
type Hubs interface {
	controller.Leader
	Roster() []registry.Hub
}

// Controller is safe for concurrent use.
type Controller struct {
	Store store.Store
	Cache controller.NodeCache
	Nodes Nodes
	Hubs  Hubs
	Log   *slog.Logger
}

// Run annotates Nodes while this hub leads, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	controller.Loop{
		Pass:    c.pass,
		Wake:    c.Cache.NodesChanged,
		Warning: "cannot annotate the cluster's Nodes",
		Log:     c.Log,
	}.Run(ctx)
}

// edit is what one Node lacks.
type edit struct {
	node          *kube.Node
	flipEphemeral bool
	markUnscaled  bool
}

func (c *Controller) pass(ctx context.Context) error {
	nodes, current := c.Cache.View()
	if !current || !c.Hubs.Leads() {
		return nil
	}
	records := c.Store.Snapshot()
	roster := c.Hubs.Roster()
	var edits []edit
	for _, node := range nodes.Nodes() {
		if e := editFor(node, records, roster); e.flipEphemeral || e.markUnscaled {
			edits = append(edits, e)
		}
	}
	return controller.FirstError(controller.ForEach(edits, func(e edit) error { return c.apply(ctx, e) }))
}

func editFor(node *kube.Node, records registry.Records, roster []registry.Hub) edit {
	lease, leased := records.ByName(node.Name)
	isMember := leased && ownership.Owns(lease, node)
	inNoCloud := isMember && node.ProviderID == string(k3sinstall.ExternalProviderID(node.Name))
	isServer := slices.ContainsFunc(roster, func(hub registry.Hub) bool {
		return hub.Name == node.Name || slices.Contains(node.Addresses, hub.Address)
	})
	return edit{
		node:          node,
		flipEphemeral: isMember && lease.State != registry.Leaving && lease.Ephemeral != node.Ephemeral,
		markUnscaled:  !node.ScalingDecided && (inNoCloud || isServer),
	}
}

func (c *Controller) apply(ctx context.Context, e edit) error {
	if e.flipEphemeral {
		if err := c.Nodes.MarkEphemeral(ctx, e.node, !e.node.Ephemeral); err != nil {
			return err
		}
	}
	if e.markUnscaled {
		return c.Nodes.MarkUnscaled(ctx, e.node)
	}
	return nil
}
