package control

import (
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
	} else if last := h.news.Load(); last != nil && last.reaper != h.Self().Name {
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

// Found makes a single hub the first of several. Its service then opens the records anew, and moves them.
func (h *Hubs) Found(ctx context.Context, name string) error {
	if h.store.Snapshot().Shared() {
		return nil
	}
	client, err := h.cluster.Client()
	if err == nil { // Those of an earlier hub of this cluster would pass for a rotation.
		err = client.DeleteHubKeys(ctx)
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
		if <-term.Done(); ctx.Err() == nil {
			h.log.Warn("this hub reaps no more, since it could not renew its Lease")
		}
	})
	if err != nil {
		h.log.Error("this hub cannot stand for election", "why", err)
	}
}

// listen reads what the others hear, and brings this hub's own record up to date. It belongs to the rounds.
func (h *Hubs) listen(ctx context.Context, watched time.Duration) (registry.Hearsay, error) {
	if err := h.store.Behind(); err != nil || !h.store.Snapshot().Shared() {
		return nil, err
	}
	client, err := h.cluster.Client()
	if err != nil {
		return nil, err
	}
	pulses, reaper, err := client.Pulses(ctx)
	if err != nil {
		return nil, err
	}
	read := registry.Hearsay{}
	for address, pulse := range pulses {
		word := registry.Word{Serial: pulse.Version, Unheard: make(map[netip.Addr]bool, len(pulse.Unheard))}
		for _, member := range pulse.Unheard {
			word.Unheard[member] = true
		}
		read[address] = word
	}
	hearsay := h.hearsay().After(read, h.store.Snapshot(), h.self, watched)
	h.news.Store(&news{hearsay, reaper})
	return hearsay, h.register(ctx)
}

func (h *Hubs) register(ctx context.Context) error {
	due := func(r registry.Records) (registry.Hub, bool) {
		recorded, found := r.HubAt(h.self)
		self := registry.Hub{Name: recorded.Name, Address: h.self, Added: recorded.Added, Profile: h.profile}
		return self, found && self != recorded && recorded.State != registry.Founding
	}
	if _, differs := due(h.store.Snapshot()); !differs {
		return nil
	}
	_, err := store.Update(ctx, h.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		if self, differs := due(r); differs {
			return r.WithHub(self), nil
		}
		return r, nil
	})
	return err
}

// tell lets the others know whom this hub does not hear.
func (h *Hubs) tell(ctx context.Context, unheard []netip.Addr) error {
	if !h.store.Snapshot().Shared() {
		return nil
	}
	client, err := h.cluster.Client()
	if err != nil {
		return err
	}
	return client.Beat(ctx, h.self, unheard)
}
