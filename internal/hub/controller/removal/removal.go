// Package removal finishes the removal of leases that are leaving: it cuts the peer off, deletes the Node, the token
// and the node password, and frees the address last.
package removal

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/departure"
	"github.com/wgjoin/wgjoin/internal/hub/registry/ownership"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// Link is the hub's WireGuard link.
type Link interface {
	// Await returns once the peers match the records.
	Await(ctx context.Context) error
}

// Nodes reads and writes through the API itself.
type Nodes interface {
	Get(ctx context.Context, name string) (*kube.Node, error)
	Delete(ctx context.Context, name, uid string) error
	DeletePassword(ctx context.Context, name string) error
	RecordEvent(ctx context.Context, id string, node kube.Node, reason, message string) error
}

// Tokens are the leases' bootstrap tokens.
type Tokens interface {
	Revoke(ctx context.Context, lease registry.Lease) error
}

// Labels keeps a Node's labels and taints for its machine's return.
type Labels interface {
	Save(ctx context.Context, lease registry.Lease, node *kube.Node) error
}

// Metrics counts removals.
type Metrics interface {
	CountRemoval(cause registry.Cause)
}

// Controller is safe for concurrent use.
type Controller struct {
	Store   store.Store
	Tracker *members.Tracker
	Link    Link
	Cache   controller.NodeCache
	Nodes   Nodes
	Tokens  Tokens
	Labels  Labels
	Leader  controller.Leader
	Metrics Metrics
	Log     *slog.Logger

	// underWay lets callers that want the same lease removed share one attempt.
	underWay singleflight.Group
}

// Run retries the removals that have failed while this hub leads, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	controller.Loop{Pass: c.pass, Warning: "cannot finish the removal of a node", Log: c.Log}.Run(ctx)
}

func (c *Controller) pass(ctx context.Context) error {
	if _, apiWorks := c.Cache.View(); !apiWorks || !c.Leader.Leads() {
		return nil
	}
	var leaving []registry.Lease
	for _, lease := range c.Store.Snapshot().Leases.All() {
		if lease.State == registry.Leaving {
			leaving = append(leaving, lease)
		}
	}
	return controller.FirstError(c.Finish(ctx, leaving...))
}

// Finish completes the removal of leases that the records have as leaving, and returns an error or nil for each. They
// are all cut off first, which needs no Kubernetes API.
func (c *Controller) Finish(ctx context.Context, leases ...registry.Lease) []error {
	if len(leases) == 0 {
		return nil
	}
	if err := c.Link.Await(ctx); err != nil {
		return slices.Repeat([]error{err}, len(leases))
	}
	return controller.ForEach(leases, func(lease registry.Lease) error {
		attempt := c.underWay.DoChan(lease.TokenID, func() (any, error) { return nil, c.finish(ctx, lease) })
		select {
		case result := <-attempt:
			return result.Err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// stillLeaving returns the lease as the records have it, unless somebody else has finished its removal. The same key
// may then have a new lease, with another token ID.
func stillLeaving(records registry.Records, lease registry.Lease) (registry.Lease, bool) {
	current, found := records.Leases.Get(lease.Key)
	return current, found && current.TokenID == lease.TokenID && current.State == registry.Leaving
}

func (c *Controller) finish(ctx context.Context, lease registry.Lease) error {
	if _, leaving := stillLeaving(c.Store.Snapshot(), lease); !leaving {
		return nil
	}
	node, err := c.Nodes.Get(ctx, lease.Name)
	if err != nil {
		return err
	}
	// If another hub has finished during a slow read, the Node may be that of the name's next holder.
	lease, leaving := stillLeaving(c.Store.Snapshot(), lease)
	if !leaving {
		return nil
	}
	if err := c.removeFromCluster(ctx, lease, node); err != nil {
		return err
	}
	return c.release(ctx, lease)
}

// removeFromCluster takes the Node of the lease's name, or nil.
func (c *Controller) removeFromCluster(ctx context.Context, lease registry.Lease, node *kube.Node) error {
	owned := ownership.Owns(lease, node)
	if owned {
		if err := c.Labels.Save(ctx, lease, node); err != nil {
			return err
		}
		if err := c.Nodes.Delete(ctx, lease.Name, node.UID); err != nil {
			return err
		}
		lease.NodeUID = node.UID
	}
	if err := c.Tokens.Revoke(ctx, lease); err != nil {
		return err
	}
	if owned || node == nil {
		// k3s before late 2025 keeps the password of a node that never registered, which would block its name.
		if err := c.Nodes.DeletePassword(ctx, lease.Name); err != nil {
			return err
		}
	}
	return c.recordEvent(ctx, lease)
}

func (c *Controller) recordEvent(ctx context.Context, lease registry.Lease) error {
	id := fmt.Sprintf("wgjoin-%s.%x", lease.TokenID, lease.Enrolled.UnixNano())
	message := fmt.Sprintf("%s at %s: %s", lease.Name, lease.Address, lease.Error)
	err := c.Nodes.RecordEvent(ctx, id, kube.Node{Name: lease.Name, UID: lease.NodeUID}, "RemovedByWgjoin", message)
	if kube.Code(err) != 0 { // A quota on Events must not keep an address.
		c.Log.Warn("cannot record an Event", "node", lease.Name, "why", err)
		return nil
	}
	return err
}

// release frees the lease's name and address.
func (c *Controller) release(ctx context.Context, lease registry.Lease) error {
	handshake := c.Tracker.Get(lease).Handshake
	c.Tracker.Forget(lease.Key)

	var finishedHere bool
	_, err := store.Update(ctx, c.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		_, finishedHere = stillLeaving(r, lease)
		if !finishedHere {
			return r, nil
		}
		return departure.Finish(r, lease.Key, handshake, time.Now()), nil
	})
	if err != nil || !finishedHere {
		return err
	}
	c.Metrics.CountRemoval(lease.Cause)
	c.Log.Info("removed", "node", lease.Name, "address", lease.Address, "cause", lease.Cause, "why", lease.Error)
	return nil
}
