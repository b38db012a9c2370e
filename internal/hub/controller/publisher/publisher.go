// Package publisher keeps the list of workers, which they follow for their direct paths, up to date with the records.
package publisher

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/directory"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// minPause is the least time between two changes of the list, since each wakes every worker.
const minPause = time.Second

// Traffic reads the link, and stores the members' endpoints.
type Traffic interface {
	Observe(ctx context.Context) error
}

// Directory holds the list of workers, and takes each new state of the records.
type Directory interface {
	Follow(records registry.Records, now time.Time)
}

// Controller must be the only one that changes its Directory.
type Controller struct {
	Store     store.Store
	Traffic   Traffic
	Directory Directory
}

// Run publishes each change until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var burst directory.Burst
	for ctx.Err() == nil {
		revision, published := c.publish(ctx, &burst)
		retry.Sleep(ctx, minPause)
		if !published {
			continue
		}
		select {
		case <-c.Store.Watch(revision):
		case <-ctx.Done():
		}
	}
}

// publish returns the revision of the records that it has published, unless a burst holds them back.
func (c *Controller) publish(ctx context.Context, burst *directory.Burst) (revision uint64, published bool) {
	if lacksEndpoint(c.Store.Snapshot().Leases) {
		_ = c.Traffic.Observe(ctx) // The reaper reports a link that is down.
	}
	records := c.Store.Snapshot()
	if burst.Holds(records, time.Now()) {
		return 0, false
	}
	c.Directory.Follow(records, time.Now())
	return records.Revision, true
}

// lacksEndpoint reports whether a worker that takes direct paths has joined since the link was last read.
func lacksEndpoint(leases registry.Leases) bool {
	for _, lease := range leases.All() {
		if lease.Offer.Ability == protocol.Able && !lease.Endpoint.IsValid() {
			return true
		}
	}
	return false
}
