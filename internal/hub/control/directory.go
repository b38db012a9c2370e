package control

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/directory"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// publishGap is the least time between two changes, since each wakes every worker.
const publishGap = time.Second

// Publish keeps the Directory up to date until ctx ends.
func (c *Controller) Publish(ctx context.Context) {
	var burst directory.Burst
	for ctx.Err() == nil {
		for _, l := range c.store.Snapshot().Leases.All() {
			if l.Offer.Ability == protocol.Able && !l.Endpoint.IsValid() { // It has joined since the last round.
				_, _ = c.Peers.Observe(ctx) // The rounds report a link that is down.
				break
			}
		}
		records := c.store.Snapshot()
		if burst.Holds(records, time.Now()) {
			retry.Sleep(ctx, publishGap)
			continue
		}
		c.Directory.Follow(records, time.Now())
		retry.Sleep(ctx, publishGap)
		select {
		case <-c.store.Watch(records.Revision):
		case <-ctx.Done():
		}
	}
}
