package membership

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	announceEvery = 5 * time.Second
	announceLimit = 3 * time.Second
)

// hubView is what the parts of an etcd membership need to know of the whole.
type hubView interface {
	Self() registry.Hub
	Roster() []registry.Hub
	TakeAnnouncement(address netip.Addr, profile registry.Profile)
	inTouch(address netip.Addr) bool
}

// announceFunc tells the hub at an endpoint of this one, and returns that hub's answer.
type announceFunc func(ctx context.Context, endpoint string, own peerhub.Announcement) (peerhub.Announcement, error)

func callWith(identity config.Identity) announceFunc {
	return func(ctx context.Context, endpoint string, own peerhub.Announcement) (peerhub.Announcement, error) {
		return peerhub.Call(ctx, identity, endpoint, peerhub.AnnounceRoute, own)
	}
}

// announcer swaps keys and endpoints with each hub that may not have read this hub's in the records. It calls the
// workers' port, which needs neither the tunnel nor etcd.
type announcer struct {
	hubs  hubView
	store store.Store
	call  announceFunc
}

func (a announcer) run(ctx context.Context) error {
	for {
		a.announceToAll(ctx)
		if !retry.Sleep(ctx, announceEvery) {
			return nil
		}
	}
}

func (a announcer) announceToAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, announceLimit)
	defer cancel()
	self := a.hubs.Self()
	own := peerhub.Announcement{Address: self.Address, Profile: self.Profile}
	stored, _ := a.store.Snapshot().HubAt(self.Address)

	var calls sync.WaitGroup
	for _, other := range Others(a.hubs.Roster(), self.Address) {
		knowsThisHub := stored.Profile == self.Profile && a.hubs.inTouch(other.Address)
		if knowsThisHub || other.State == registry.Arriving {
			continue
		}
		calls.Go(func() {
			if answer, err := a.call(ctx, other.Endpoint, own); err == nil {
				a.hubs.TakeAnnouncement(answer.Address, answer.Profile)
			}
		})
	}
	calls.Wait()
}
