package liveness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

const (
	// hearingSpan is how long a hub goes on saying that it hears a member. The others read that at their own pace.
	hearingSpan = 10 * time.Second
	// touchLimit is how long a hub's heartbeat may stay the same before the hub is out of touch.
	touchLimit = 20 * time.Second
)

// Heartbeat is what a hub tells the other hubs in each round.
type Heartbeat struct {
	// Version changes at each heartbeat.
	Version string
	// Unheard has the addresses of the members that the hub does not hear.
	Unheard map[netip.Addr]bool
	// age is how long the reader has watched the version stay the same, so that clocks need not agree.
	age time.Duration
}

// InTouch reports whether the hub has lately written to the cluster.
func (h Heartbeat) InTouch() bool { return h.age < touchLimit }

// Heartbeats has the last Heartbeat of each other hub, by the hub's address.
type Heartbeats map[netip.Addr]Heartbeat

// AfterRound returns the heartbeats once these have been read, at the end of a round that was watched for this long.
// The result has an entry for each hub of the roster that serves workers, but for self.
func (h Heartbeats) AfterRound(read Heartbeats, roster []registry.Hub, self netip.Addr,
	watched time.Duration) Heartbeats {
	next := Heartbeats{}
	for _, hub := range roster {
		if hub.Address == self || hub.State != registry.Serving {
			continue
		}
		heartbeat := read[hub.Address]
		if last, known := h[hub.Address]; known && last.Version == heartbeat.Version {
			heartbeat.age = last.age + watched
		}
		next[hub.Address] = heartbeat
	}
	return next
}

// OutOfTouch returns, in order, the addresses of the hubs whose heartbeats have stopped.
func (h Heartbeats) OutOfTouch() []netip.Addr {
	var addresses []netip.Addr
	for address, heartbeat := range h {
		if !heartbeat.InTouch() {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// UnheardHere reports whether this hub's own heartbeat names the member as unheard.
func (s State) UnheardHere() bool { return s.unheardHere >= hearingSpan }

// WithOtherHubs takes what the other hubs hear, once in each round and before AfterRound. A member is silent only if no
// hub hears it.
//
// A hub that is out of touch may go on hearing a member that can reach no other hub. So the silence of the members that
// it last heard does not count, unless this hub itself has heard them since. A third hub's heartbeat will not do for
// that: a hub that has just started, or has just come back, takes every member for heard.
func (s State) WithOtherHubs(lease registry.Lease, others Heartbeats, watched time.Duration) State {
	s.unheardHere += watched
	if s.Heard {
		s.unheardHere = 0
		s.nearLostHub = false
	}

	var lost, justLost bool
	s.HeardElsewhere = false
	for _, heartbeat := range others {
		if heartbeat.Unheard[lease.Address] {
			continue
		}
		if heartbeat.InTouch() {
			s.Heard = true
			s.HeardElsewhere = true
			continue
		}
		lost = true
		justLost = justLost || heartbeat.age < 2*touchLimit
	}
	s.nearLostHub = justLost || lost && s.nearLostHub
	return s
}
