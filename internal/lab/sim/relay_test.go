package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
)

const (
	// failoverLimit is how soon a worker leaves a relay that does not answer for one that does.
	failoverLimit = 10 * time.Second
	// agreeLimit is how soon it has the first hub that it reaches and that is in touch. The hubs need half of that.
	agreeLimit = 45 * time.Second
)

// outlook is all that a machine's choice of its relay may depend on.
type outlook [severalHubs]struct {
	answers bool
	speaks  bool
	started time.Time
}

// relaying is a machine's choice, and since when its outlook has been the same.
type relaying struct {
	ranking *hubclient.Ranking
	outlook outlook
	since   time.Time
	hub     *hub
}

func (w *world) hubAt(address netip.Addr) *hub {
	return w.hubs[slices.IndexFunc(w.hubs, func(h *hub) bool { return h.address == address })]
}

func (w *world) newRanking() *hubclient.Ranking {
	var roster protocol.Roster
	for _, h := range w.hubs {
		roster = append(roster, protocol.Hub{Address: h.address})
	}
	ranking := &hubclient.Ranking{}
	ranking.SetRoster(roster, netip.Addr{})
	return ranking
}

// probe lets one step of the simulation pass, in which each echo is answered at once or never. It returns the relay.
func (r *relaying) probe(answers func(netip.Addr) bool) netip.Addr {
	for range tick / hubclient.TickEvery {
		for _, hub := range r.ranking.Tick().Echo {
			if answers(hub) {
				r.ranking.Heard(hub)
			}
		}
	}
	return r.ranking.Relay()
}

// staleHubs is what the hubs tell a machine. A hub that is stale itself knows nothing of the others.
func (m *machine) staleHubs() []netip.Addr {
	var stale []netip.Addr
	for _, h := range m.w.hubs {
		if !m.reaches(h) || !h.runs() {
			continue
		}
		if h.current() {
			return h.outOfTouch()
		}
		stale = append(stale, h.address)
	}
	return stale
}

func (m *machine) stepRelay() {
	w := m.w
	r := &m.relaying
	if !w.several() || !m.address.IsValid() {
		return
	}
	var now outlook
	for i, h := range w.hubs {
		now[i].answers = m.tunnels(h)
		now[i].speaks = h.runs() && h.current()
		now[i].started = h.started
	}
	switch {
	case r.ranking == nil:
		r.ranking = w.newRanking()
		r.since = w.now
	case now != r.outlook:
		r.since = w.now
	case w.now.Sub(r.since) > 2*agreeLimit: // Nothing is left to happen.
		return
	}
	r.outlook = now
	answers := func(address netip.Addr) bool { return now[w.hubAt(address).place].answers }
	r.ranking.SetStale(m.staleHubs())
	chosen := w.hubAt(r.probe(answers))
	if r.hub != nil && r.hub != chosen {
		w.tally["a worker changes its relay"]++
	}
	r.hub = chosen

	steady := w.now.Sub(r.since) + tick
	for i, h := range w.hubs {
		if now[i].answers && steady >= failoverLimit {
			w.require(now[chosen.place].answers, "a worker relays through a hub that answers", m.name)
		}
		if now[i].answers && now[i].speaks {
			w.require(chosen == h || steady < agreeLimit, "a worker relays through the first hub in touch", m.name)
			break
		}
	}
}
