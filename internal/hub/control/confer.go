package control

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// What a round does where there are several hubs.

// confer shares whom this hub hears with any others, and takes their word.
func (c *Controller) confer(ctx context.Context, watched time.Duration) error {
	hearsay, err := c.Hubs.listen(ctx, watched)
	if err != nil || hearsay == nil {
		return err
	}
	var unheard []netip.Addr
	for _, l := range c.store.Snapshot().Leases.All() {
		if c.members.change(l, func(m *member) { m.Liveness = m.Among(l, hearsay, watched) }).Unheard() {
			unheard = append(unheard, l.Address)
		}
	}
	return c.Hubs.tell(ctx, unheard)
}

// standBy ends the round of a hub that does not reap. It asks the cloud nothing, so it must keep no silence for the
// day on which it takes over.
func (c *Controller) standBy(watched time.Duration) {
	c.orphans = nil
	c.instances.ask(nil)
	for _, l := range c.store.Snapshot().Leases.All() {
		c.members.change(l, func(m *member) { m.Liveness = m.Unjudged(l, watched) })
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
	pulses, reaper, err := client.Hubs().Heartbeats(ctx)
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
	return client.Hubs().SendHeartbeat(ctx, h.self, unheard)
}
