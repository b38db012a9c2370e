package hubclient

import (
	"net/netip"
	"slices"
)

// Decision is what one tick has decided.
type Decision struct {
	// Echo are the hubs that are due for an echo, and Redial the hubs that should get a new handshake.
	Echo   []netip.Addr
	Redial []netip.Addr
	// Move describes a change of the relay for the log. It is "" if the relay stays.
	Move string
}

// Relay returns the address of the hub that should have the tunnel's range, or zero if there is no hub.
func (r *Ranking) Relay() netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.relay == nil {
		return netip.Addr{}
	}
	return r.relay.Address
}

// Heard takes the answer to an echo.
func (r *Ranking) Heard(from netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()

	if hub := r.find(from); hub != nil {
		hub.heard(r.tick)
	}
}

// Tick chooses the relay anew, and counts the echoes that it asks for as sent.
func (r *Ranking) Tick() Decision {
	r.mu.Lock()
	defer r.mu.Unlock()

	var decision Decision
	if r.relay == nil {
		return decision
	}
	r.tick++
	for _, hub := range r.hubs {
		hub.silent = hub.unanswered >= silentAfter
	}

	if next := r.chooseRelay(); next != r.relay {
		decision.Move = describeMove(r.relay, next)
		r.relay = next
	}

	relayIndex := slices.Index(r.hubs, r.relay)
	relayInDoubt := r.relay.unanswered > 0 && !r.relay.silent
	for i, hub := range r.hubs {
		if !hub.isDue(r.tick, i <= relayIndex, relayInDoubt) {
			continue
		}
		hub.sent(r.tick)
		decision.Echo = append(decision.Echo, hub.Address)
		if hub.heardAt == 0 && hub.unanswered == redialAfter {
			decision.Redial = append(decision.Redial, hub.Address)
		}
	}
	return decision
}

// firstRelay chooses with no echo to go by: the hub that has the range on the link, or else the first that is not
// known to be silent. It returns nil if there is no hub.
func (r *Ranking) firstRelay(onLink netip.Addr) *rankedHub {
	if hub := r.find(onLink); hub != nil {
		return hub
	}
	for _, hub := range r.hubs {
		if !hub.silent {
			return hub
		}
	}
	if len(r.hubs) == 0 {
		return nil
	}
	return r.hubs[0]
}

// chooseRelay returns the first hub that answers and is not avoided. If there is none, a relay that answers stays, and
// a silent one gives way to the first hub that answers.
func (r *Ranking) chooseRelay() *rankedHub {
	relayServes := !r.relay.silent && !r.relay.avoided
	for _, hub := range r.hubs {
		if hub == r.relay && relayServes {
			return hub
		}
		if r.isAlive(hub) && !hub.avoided && (hub.isSteady(r.tick) || !relayServes) {
			return hub
		}
	}

	if i := slices.IndexFunc(r.hubs, r.isAlive); r.relay.silent && i >= 0 {
		return r.hubs[i]
	}
	return r.relay
}

// isAlive does not count an answer from before the relay fell silent. The hub may have gone with the relay, as when
// this machine's own uplink is cut.
func (r *Ranking) isAlive(hub *rankedHub) bool {
	if hub.heardAt == 0 || hub.silent {
		return false
	}
	return !r.relay.silent || hub.heardAt > r.relay.doubtedAt
}

func describeMove(from, to *rankedHub) string {
	why := "it comes before " + from.Name
	if from.silent {
		why = from.Name + " does not answer"
	} else if from.avoided {
		why = from.Name + " has lost the cluster's records"
	}
	return "relay through the hub " + to.Name + ", since " + why
}
