// Package lifecycle completes the lifecycle action of an instance whose drain is done, so that its Auto Scaling group
// does not wait for the hook's timeout.
package lifecycle

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/ownership"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	// releaseLimit is how long a group gets to begin its wait. After a spot notice it may never.
	releaseLimit = 2 * time.Minute
	callLimit    = 8 * time.Second
	// maxQueued is how many releases may be waiting to begin. The hooks of any more time out.
	maxQueued = 1024
)

// Fleet is the cloud's instances.
type Fleet interface {
	Covers(id k3sinstall.ProviderID) bool
	Release(ctx context.Context, id k3sinstall.ProviderID) (done bool, err error)
}

// Controller is safe for concurrent use.
type Controller struct {
	store  store.Store
	fleet  Fleet
	log    *slog.Logger
	queued chan registry.Lease

	mu sync.Mutex
	// drained has the token IDs of the leases whose notice has been met. Unlike a key, no later lease has the same ID.
	drained map[string]bool
}

// New returns a controller that needs [Controller.Run].
func New(records store.Store, fleet Fleet, log *slog.Logger) *Controller {
	return &Controller{
		store:   records,
		fleet:   fleet,
		log:     log,
		queued:  make(chan registry.Lease, maxQueued),
		drained: map[string]bool{},
	}
}

// NoteDrain takes the result of each pass of a drain. It does not wait for the cloud.
func (c *Controller) NoteDrain(lease registry.Lease, drained bool) {
	groupMayWait := lease.Notice == protocol.Terminate || lease.Notice == protocol.Stop
	if news := c.setDrained(lease, drained && groupMayWait); !news {
		return
	}
	if !c.fleet.Covers(k3sinstall.ProviderID(lease.ProviderID)) {
		return
	}
	if !ownership.SpeaksForInstance(c.store.Snapshot().Leases, lease) {
		return
	}
	select {
	case c.queued <- lease:
	default:
	}
}

// setDrained reports whether the lease has only now been drained. It also forgets the leases that have ended.
func (c *Controller) setDrained(lease registry.Lease, drained bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !drained {
		delete(c.drained, lease.TokenID)
		return false
	}
	if c.drained[lease.TokenID] {
		return false
	}
	records := c.store.Snapshot()
	maps.DeleteFunc(c.drained, func(id string, _ bool) bool { return !records.HasTokenID(id) })
	c.drained[lease.TokenID] = true
	return true
}

func (c *Controller) stillDrained(lease registry.Lease) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.drained[lease.TokenID] && c.store.Snapshot().HasTokenID(lease.TokenID)
}

// Run releases the instances that are drained, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var releases sync.WaitGroup
	defer releases.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case lease := <-c.queued:
			releases.Go(func() {
				if err := c.release(ctx, lease); err != nil && ctx.Err() == nil {
					c.log.Warn("cannot complete the lifecycle action, so its hook times out",
						"node", lease.Name, "why", err)
				}
			})
		}
	}
}

// release tries until the group no longer waits, the notice is lifted or the time is up. It returns the last error.
func (c *Controller) release(ctx context.Context, lease registry.Lease) error {
	patience, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	backoff := retry.Backoff{First: time.Second, Max: 30 * time.Second}
	var lastErr error
	for c.stillDrained(lease) {
		done, err := c.tryRelease(ctx, lease)
		if done && err == nil {
			c.log.Info("drained, and no group waits for it now", "node", lease.Name)
		}
		if done || !backoff.Wait(patience) {
			return err
		}
		lastErr = err
	}
	return lastErr
}

func (c *Controller) tryRelease(ctx context.Context, lease registry.Lease) (done bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return c.fleet.Release(ctx, k3sinstall.ProviderID(lease.ProviderID))
}
