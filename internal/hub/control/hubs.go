package control

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/election"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Hubs is this hub's place among several: who the others are, whom they hear, and whether it is the one that reaps.
type Hubs struct {
	self    netip.Addr
	profile registry.Profile
	store   store.Store
	cluster *Cluster
	log     *slog.Logger
	// term lasts for as long as this hub is elected.
	term atomic.Pointer[context.Context]
	news atomic.Pointer[news]
	// standing lasts for as long as Behind stays the same.
	standing atomic.Pointer[context.Context]
	// told has a correction for each hub's address, and wake says that there is a new one.
	told sync.Map
	wake chan struct{}
}

// news is what the last round has read of the others.
type news struct {
	hearsay registry.Hearsay
	reaper  string
}

// correction is a hub's own word on its key and endpoint, which holds for as long as its record is as it was then.
// etcd runs over the tunnel, so the tunnel cannot wait for etcd to tell of a change.
type correction struct{ recorded, told registry.Profile }

// Self returns this hub's record, as its settings and keys have it now.
func (h *Hubs) Self() registry.Hub {
	self, _ := h.store.Snapshot().HubAt(h.self)
	self.Address, self.Profile = h.self, h.profile
	return self
}

// Roster returns the hubs in their order, each as it is known to be now. It is empty for a single hub.
func (h *Hubs) Roster() []registry.Hub {
	roster := h.store.Snapshot().Roster()
	for i, hub := range roster {
		if hub.Address == h.self {
			roster[i].Profile = h.profile
		} else if c, found := h.told.Load(hub.Address); found && c.(correction).recorded == hub.Profile {
			roster[i].Profile = c.(correction).told
		}
	}
	return roster
}

// Others is Roster without this hub.
func (h *Hubs) Others() []registry.Hub {
	return slices.DeleteFunc(h.Roster(), func(hub registry.Hub) bool { return hub.Address == h.self })
}

// Correct takes another hub's own word on itself.
func (h *Hubs) Correct(address netip.Addr, told registry.Profile) {
	if hub, found := h.store.Snapshot().HubAt(address); found {
		if old, _ := h.told.Swap(address, correction{hub.Profile, told}); old != (correction{hub.Profile, told}) {
			signal(h.wake)
		}
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Changed delivers once the roster may have changed.
func (h *Hubs) Changed() <-chan struct{} { return h.wake }

// Reaps reports whether this hub is the one that judges the members. A single hub always is.
func (h *Hubs) Reaps() bool {
	term := h.term.Load()
	return !h.store.Snapshot().Shared() || term != nil && (*term).Err() == nil && h.store.Behind() == nil
}

// Reaper returns the name of the hub that was last elected.
func (h *Hubs) Reaper() string {
	if h.Reaps() {
		return h.Self().Name
	}
	if last := h.news.Load(); last != nil && last.reaper != h.Self().Name {
		return last.reaper
	}
	return ""
}

func (h *Hubs) hearsay() registry.Hearsay {
	if last := h.news.Load(); last != nil {
		return last.hearsay
	}
	return nil
}

// InTouch reports whether a hub is known to have the cluster's records as they are now.
func (h *Hubs) InTouch(address netip.Addr) bool {
	word, known := h.hearsay()[address]
	return h.store.Behind() == nil && (address == h.self || known && word.InTouch())
}

// Behind returns the hubs that workers had better not rely on. One that is behind itself knows nothing of the others.
func (h *Hubs) Behind() (addresses []netip.Addr) {
	if h.store.Behind() != nil {
		return []netip.Addr{h.self}
	}
	for address, word := range h.hearsay() {
		if !word.InTouch() {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// standingEvery is how often Behind is looked at.
const standingEvery = 500 * time.Millisecond

// FollowStanding serves [Hubs.AtNewStanding] until ctx ends.
func (h *Hubs) FollowStanding(ctx context.Context) {
	for ctx.Err() == nil {
		standing, end := context.WithCancel(ctx)
		h.standing.Store(&standing)
		for behind := h.Behind(); ctx.Err() == nil && slices.Equal(behind, h.Behind()); {
			retry.Sleep(ctx, standingEvery)
		}
		end()
	}
}

// AtNewStanding calls wake once Behind has changed, so that all workers choose their relay anew at the same moment.
func (h *Hubs) AtNewStanding(wake func()) (stop func() bool) {
	return context.AfterFunc(*cmp.Or(h.standing.Load(), new(context.Background())), wake)
}

// Found makes a single hub the first of several. Its service then opens the records anew, and moves them.
func (h *Hubs) Found(ctx context.Context, name string) error {
	if h.store.Snapshot().Shared() {
		return nil
	}
	client, err := h.cluster.Client()
	if err == nil { // Those of an earlier hub of this cluster would pass for a rotation.
		err = client.Hubs().DeleteKeys(ctx)
	}
	if err != nil {
		return ClusterDown(err)
	}
	self := registry.Hub{
		Name: name, Address: h.self, State: registry.Founding, Added: time.Now().UTC(), Profile: h.profile,
	}
	_, err = store.Update(ctx, h.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.WithHub(self), nil
	})
	signal(h.wake)
	return err
}

// Campaign stands for election until ctx ends.
func (h *Hubs) Campaign(ctx context.Context) {
	err := election.Campaign(ctx, h.cluster.Client, h.Self().Name, func(term context.Context) {
		h.term.Store(&term)
		h.log.Info("this hub reaps now")
		h.cluster.wakeRounds()
		<-term.Done()
		if ctx.Err() == nil {
			h.log.Warn("this hub reaps no more, since it could not renew its Lease")
		}
	})
	if err != nil {
		h.log.Error("this hub cannot stand for election", "why", err)
	}
}
