package hub

import (
	"context"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// How one hub calls another: over the workers' port, which needs neither the tunnel nor etcd.

const greetLimit = 3 * time.Second

// CallFellow asks the hub at endpoint, with the key that all share. That hub may have yet to hear of a rotation.
func CallFellow[In, Out any](ctx context.Context, identity config.Identity, endpoint string,
	route protocol.Route[In, Out], in In) (Out, error) {
	trusted := []protocol.Fingerprint{identity.Keys.Fingerprint()}
	previous := identity.PreviousFingerprint()
	if previous != "" {
		trusted = append(trusted, previous)
	}
	ask := func(keys protocol.Keys) (Out, error) {
		client := protocol.NewClient(endpoint, trusted, keys)
		defer client.Close()
		return route.Post(ctx, client, in)
	}
	out, err := ask(identity.Keys)
	if previous != "" && fault.Has(err, protocol.UnknownKey) {
		return ask(identity.Previous)
	}
	return out, err
}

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
				if reply, err := CallFellow(ctx, h.Config.Identity, other.Endpoint, api.GreetRoute, own); err == nil {
					hubs.Correct(reply.Address, reply.Profile)
				}
			})
		}
		if calls.Wait(); !retry.Sleep(ctx, control.Round) {
			return
		}
	}
}
