// Package relay probes a worker's several hubs, and gives the tunnel's range to one that answers.
package relay

import (
	"net/netip"
	"slices"
	"time"
)

// tickEvery is the time from one decision to the next.
const tickEvery = 500 * time.Millisecond

// These count ticks, not time, so that a machine which has stalled does not blame its hubs.
const (
	// relayEvery is between two echoes to the relay, or to an earlier hub that may take over again. With silentAfter,
	// it has a relay replaced within 4 s of its end.
	relayEvery = 2
	// silentEvery is for a hub that does not answer, and spareEvery for the rest.
	silentEvery = 4
	spareEvery  = 10
	// silentAfter is how many echoes in a row a hub may miss. From the first miss on, it gets one at each tick.
	silentAfter = 6
	// steadyAfter is how long an earlier hub must have answered, with no more than one miss in a row, to take over.
	steadyAfter = 10
)

// hub is what the echoes have shown of one.
type hub struct {
	address netip.Addr
	// unanswered counts the echoes since its last answer, and doubted is the tick of the first of them.
	unanswered, doubted int
	// The ticks of the last echo, of the last answer, and of the answer since which it has been steady. Each is 0
	// until there has been one.
	probed, heard, steady int
	silent                bool
}

func (h *hub) answers() bool { return h.heard > 0 && !h.silent }

// choice decides which hub relays. It does no I/O.
type choice struct {
	now int
	// hubs are in the roster's order, which all workers share, so that they come to the same choice.
	hubs   []*hub
	relay  netip.Addr
	behind []netip.Addr
}

func (c *choice) find(address netip.Addr) *hub {
	if i := slices.IndexFunc(c.hubs, func(h *hub) bool { return h.address == address }); i >= 0 {
		return c.hubs[i]
	}
	return nil
}

// follow takes a roster, and keeps what is known of the hubs that stay. If the relay is not among them, it takes the
// one that has the range on the link, or else the first.
func (c *choice) follow(roster []netip.Addr, onLink netip.Addr) {
	hubs := make([]*hub, len(roster))
	for i, address := range roster {
		hubs[i] = c.find(address)
		if hubs[i] == nil {
			hubs[i] = &hub{address: address}
		}
	}
	c.hubs = hubs
	candidates := []netip.Addr{c.relay, onLink}
	for _, h := range hubs {
		if !h.silent {
			candidates = append(candidates, h.address)
		}
	}
	c.relay = netip.Addr{}
	for _, address := range append(candidates, roster...) {
		if slices.Contains(roster, address) {
			c.relay = address
			return
		}
	}
}

// heard takes the answer to an echo.
func (c *choice) heard(from netip.Addr) {
	if h := c.find(from); h != nil {
		if h.heard == 0 || h.unanswered > 2 {
			h.steady = c.now
		}
		h.heard, h.unanswered, h.silent = c.now, 0, false
	}
}

// tick decides, and returns the hubs that are due for an echo.
func (c *choice) tick() (due []netip.Addr) {
	c.now++
	for _, h := range c.hubs {
		h.silent = h.unanswered >= silentAfter
	}
	c.relay = c.choose()
	relay, earlier := c.find(c.relay), true
	inDoubt := relay.unanswered > 0 && !relay.silent // Then it matters which of the others live.
	for _, h := range c.hubs {
		every := spareEvery
		switch {
		case h.silent:
			every = silentEvery
		case h.unanswered > 0, inDoubt:
			every = 1
		case earlier:
			every = relayEvery
		}
		earlier = earlier && h != relay
		if h.probed > 0 && c.now-h.probed < every {
			continue
		}
		if h.unanswered == 0 {
			h.doubted = c.now
		}
		h.probed, due = c.now, append(due, h.address)
		h.unanswered++
	}
	return due
}

// choose returns the first hub that answers and is not behind. If there is none, a relay that answers stays, and one
// that does not gives way to the first that does.
func (c *choice) choose() netip.Addr {
	relay := c.find(c.relay)
	// A hub that was last heard before the relay fell silent may have gone with it, as when our own uplink is cut.
	lives := func(h *hub) bool { return h.answers() && (!relay.silent || h.heard > relay.doubted) }
	serves := !relay.silent && !slices.Contains(c.behind, relay.address)
	for _, h := range c.hubs {
		steady := h.unanswered < 2 && c.now-h.steady >= steadyAfter
		switch {
		case h == relay && serves:
			return h.address
		case lives(h) && !slices.Contains(c.behind, h.address) && (steady || !serves):
			return h.address
		}
	}
	if i := slices.IndexFunc(c.hubs, lives); relay.silent && i >= 0 {
		return c.hubs[i].address
	}
	return relay.address
}
