package control

import (
	"context"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	// releaseLimit is how long a group gets to begin its wait. After a spot notice it may never.
	releaseLimit = 2 * time.Minute
	// maxReleases is how many may be waiting to begin. The hooks of any more time out.
	maxReleases = 1024
)

// noteDrain takes whether a lease's notice has been met, and if that is news has its group told.
func (c *Controller) noteDrain(l registry.Lease, drained bool) {
	drained = drained && (l.Notice == protocol.Terminate || l.Notice == protocol.Stop)
	var news bool
	c.members.change(l, func(m *member) { news, m.drained = drained && !m.drained, drained })
	if news && c.instances.idOf(l) != "" && c.store.Snapshot().SpeaksForInstance(l) {
		select {
		case c.releases <- l:
		default:
		}
	}
}

// ReleaseDrained completes the lifecycle action of each instance whose drain is done, until ctx ends.
func (c *Controller) ReleaseDrained(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case l := <-c.releases:
			group.Go(func() { c.release(ctx, l) })
		}
	}
}

func (c *Controller) release(ctx context.Context, l registry.Lease) {
	limited, cancel := context.WithTimeout(ctx, releaseLimit)
	defer cancel()
	var err error
	backoff := retry.Backoff{First: time.Second, Max: 30 * time.Second}
	for done := false; !done && c.members.get(l).drained; done = done || !backoff.Wait(limited) {
		try, cancel := context.WithTimeout(ctx, askLimit)
		done, err = c.instances.fleet.Release(try, c.instances.idOf(l))
		cancel()
		if done && err == nil {
			c.log.Info("drained, and no group waits for it now", "node", l.Name)
		}
	}
	if err != nil && ctx.Err() == nil {
		c.log.Warn("cannot complete the lifecycle action, so its hook times out", "node", l.Name, "why", err)
	}
}
