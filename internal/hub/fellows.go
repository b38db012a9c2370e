package hub

import (
	"context"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// How one hub calls another: over the workers' port, which needs neither the tunnel nor etcd.

const greetLimit = 3 * time.Second

// greet swaps keys and endpoints with each hub that may not have read this one's in the records, until ctx ends.
func (h *hub) greet(ctx context.Context) {
	hubs := h.Control.Hubs
	for {
		own := h.Greeting()
		recorded, _ := h.Store.Snapshot().HubAt(own.Address)
		var calls sync.WaitGroup
		for _, other := range hubs.Others() {
			if other.State == registry.Arriving || hubs.InTouch(other.Address) && recorded.Profile == own.Profile {
				continue
			}
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, greetLimit)
				defer cancel()
				if reply, err := peerhub.Call(ctx, h.Config.Identity, other.Endpoint, peerhub.GreetRoute, own); err == nil {
					hubs.Correct(reply.Address, reply.Profile)
				}
			})
		}
		calls.Wait()
		if !retry.Sleep(ctx, control.Round) {
			return
		}
	}
}
