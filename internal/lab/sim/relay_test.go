package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/worker/relay"
)

const (
	// failoverLimit is how soon a worker leaves a relay that does not answer for one that does.
	failoverLimit = 10 * time.Second
	// agreeLimit is how soon it has the first hub that it reaches and that is in touch. The hubs need half of that.
	agreeLimit = 45 * time.Second
)

// outlook is all that a machine's choice of its relay may depend on.
type outlook [severalHubs]struct {
	answers, speaks bool
	started         time.Time
}

// relaying is a machine's choice, and since when its outlook has been the same.
type relaying struct {
	*relay.Model
	outlook outlook
	since   time.Time
	hub     *hub
}

func (w *world) hubAt(address netip.Addr) *hub {
	return w.hubs[slices.IndexFunc(w.hubs, func(h *hub) bool { return h.address == address })]
}

// behind is what the hubs tell a machine. One that is behind itself knows nothing of the others.
func (m *machine) behind() (addresses []netip.Addr) {
	for _, h := range m.w.hubs {
		if !m.reaches(h) || !h.runs() {
			continue
		}
		if !h.current() {
			addresses = append(addresses, h.address)
			continue
		}
		addresses = nil
		for address, word := range h.hearsay {
			if !word.InTouch() {
				addresses = append(addresses, address)
			}
		}
		break
	}
	return addresses
}

func (m *machine) stepRelay() {
	w, r := m.w, &m.relaying
	if !w.several() || !m.address.IsValid() {
		return
	}
	var now outlook
	for i, h := range w.hubs {
		now[i].answers, now[i].speaks, now[i].started = m.tunnels(h), h.runs() && h.current(), h.started
	}
	switch {
	case r.Model == nil:
		r.Model, r.since = relay.NewModel([]netip.Addr{w.hubs[0].address, w.hubs[1].address, w.hubs[2].address}), w.now
	case now != r.outlook:
		r.since = w.now
	case w.now.Sub(r.since) > 2*agreeLimit: // Nothing is left to happen.
		return
	}
	r.outlook = now
	answers := func(address netip.Addr) bool { return now[w.hubAt(address).place].answers }
	chosen := w.hubAt(r.After(tick, m.behind(), answers))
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
