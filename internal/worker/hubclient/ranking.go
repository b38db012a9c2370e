package hubclient

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// A hub that the poll has left is left alone for a pause. The pause doubles while no hub has the cluster's records,
// since each change of hub costs a whole list.
const (
	firstPause = 15 * time.Second
	lastPause  = 2 * time.Minute
)

// failoverHubs returns the hubs among which a worker has to choose. With a single hub there is nothing to choose:
// it gets no echoes, and the link is not read on its account.
func failoverHubs(roster protocol.Roster) protocol.Roster {
	if len(roster) < 2 {
		return nil
	}
	return roster
}

// Ranking is the one list of a worker's hubs, with all that is known of each. It decides which hub relays, and in
// which order the hubs are asked. It does no I/O, and is safe for concurrent use. The zero value has no hubs.
type Ranking struct {
	mu sync.Mutex
	// hubs are in the roster's order, which all workers share, so that they come to the same relay.
	hubs []*rankedHub
	// tick counts the calls of Tick.
	tick  int
	relay *rankedHub
	// preferred is the host:port to ask first, or "".
	preferred string
}

type rankedHub struct {
	protocol.Hub
	liveness

	// stale says that the hub has lost the cluster's records, as far as is known.
	stale bool
	// avoided says that the hub should not relay. It follows stale only once the poll has settled on a hub: if all
	// have lost the quorum, the relay had better stay.
	avoided bool

	pause       time.Duration
	pausedUntil time.Time
}

func (r *Ranking) find(address netip.Addr) *rankedHub {
	for _, hub := range r.hubs {
		if hub.Address == address {
			return hub
		}
	}
	return nil
}

// SetRoster keeps what is known of the hubs that stay. If the relay is not among them, the hub that has the range on
// the link takes its place, or else the first that is not silent.
func (r *Ranking) SetRoster(roster protocol.Roster, onLink netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()

	hubs := make([]*rankedHub, len(roster))
	for i, hub := range roster {
		hubs[i] = r.find(hub.Address)
		if hubs[i] == nil {
			hubs[i] = &rankedHub{}
		}
		hubs[i].Hub = hub
	}
	r.hubs = hubs

	if !slices.Contains(hubs, r.relay) {
		r.relay = r.firstRelay(onLink)
	}
}

func (r *Ranking) isSilent(address netip.Addr) bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	hub := r.find(address)
	return hub != nil && hub.silent
}

// prefer has a host:port asked first. With "", the lease's order holds again.
func (r *Ranking) prefer(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.preferred = address
}

// rank sorts the addresses of hubs, best first.
type rank int

const (
	preferredHub rank = iota
	healthyHub
	staleHub
	// preferredSilentHub leads when no hub answers echoes, as behind a firewall that drops them.
	preferredSilentHub
	silentHub
	unlistedAddress
)

// order sorts host:port addresses by their hubs' rank, and otherwise keeps their order.
func (r *Ranking) order(addresses []string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()

	return slices.SortedStableFunc(slices.Values(addresses), func(a, b string) int {
		return cmp.Compare(r.rankOf(a), r.rankOf(b))
	})
}

func (r *Ranking) rankOf(address string) rank {
	i := slices.IndexFunc(r.hubs, func(hub *rankedHub) bool { return hub.Endpoint == address })
	silent := i >= 0 && r.hubs[i].silent
	switch {
	case address == r.preferred && silent:
		return preferredSilentHub
	case address == r.preferred:
		return preferredHub
	case i < 0:
		return unlistedAddress
	case silent:
		return silentHub
	case r.hubs[i].stale:
		return staleHub
	default:
		return healthyHub
	}
}

// SetStale takes the whole list of the hubs that have lost the cluster's records. They relay only if no other hub can.
func (r *Ranking) SetStale(stale []netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()

	for _, hub := range r.hubs {
		hub.stale = slices.Contains(stale, hub.Address)
		hub.avoided = hub.stale
		hub.pause = 0
	}
}

// markStale takes a hub's own statement that it has lost the records. Such a hub knows nothing of the others.
func (r *Ranking) markStale(address netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if hub := r.find(address); hub != nil {
		hub.stale = true
	}
}

// leave reports whether another hub is worth polling than this one, and has that hub asked first. If there is none,
// all that can be learned has been, and the relay avoids the stale hubs from then on.
func (r *Ranking) leave(address netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()

	current := r.find(address)
	next := r.nextAfter(current, now)
	if current == nil || next == nil {
		for _, hub := range r.hubs {
			hub.avoided = hub.stale
		}
		return false
	}

	r.preferred = next.Endpoint
	current.startPause(now)
	next.startPause(now) // The next hub may take no connection, and must not be tried in a tight loop.
	return true
}

// nextAfter returns the first other hub that is neither silent nor paused, and if possible not stale, or nil.
func (r *Ranking) nextAfter(current *rankedHub, now time.Time) *rankedHub {
	var firstStale *rankedHub
	for _, hub := range r.hubs {
		if hub == current || hub.silent || now.Before(hub.pausedUntil) {
			continue
		}
		if !hub.stale {
			return hub
		}
		if firstStale == nil {
			firstStale = hub
		}
	}
	return firstStale
}

func (h *rankedHub) startPause(now time.Time) {
	if now.Before(h.pausedUntil) {
		return
	}
	h.pause = min(max(2*h.pause, firstPause), lastPause)
	h.pausedUntil = now.Add(h.pause)
}
