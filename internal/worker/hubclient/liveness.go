package hubclient

import "time"

// TickEvery is the time from one call of [Ranking.Tick] to the next.
const TickEvery = 500 * time.Millisecond

// The limits below count ticks, not time, so that a machine which has stalled does not blame its hubs.
const (
	// relayEvery is between two echoes to the relay, or to an earlier hub that may take over again. With silentAfter,
	// it has a relay replaced within 4 s of its end.
	relayEvery = 2
	// silentEvery is between two echoes to a hub that does not answer, and spareEvery to any other hub.
	silentEvery = 4
	spareEvery  = 10
	// silentAfter is how many echoes in a row a hub may miss. From the first miss on, it gets one at each tick.
	silentAfter = 6
	// steadyAfter is how long an earlier hub must have answered, with no more than one miss in a row, to take over.
	steadyAfter = 10
	// redialAfter is the echo at which a hub that has never answered gets a new handshake. The first handshake may
	// have reached the hub before the news of this worker did, and WireGuard would wait 5 s.
	redialAfter = 3
)

// liveness is what the echoes have shown of one hub. Each tick is 0 until its event has happened.
type liveness struct {
	// unanswered counts the echoes since the last answer, and doubtedAt is the tick of the first of them.
	unanswered int
	doubtedAt  int

	probedAt    int
	heardAt     int
	steadySince int
	silent      bool
}

func (l *liveness) sent(tick int) {
	if l.unanswered == 0 {
		l.doubtedAt = tick
	}
	l.unanswered++
	l.probedAt = tick
}

func (l *liveness) heard(tick int) {
	if l.heardAt == 0 || l.unanswered > 2 { // The echo that is answered now is among the unanswered.
		l.steadySince = tick
	}
	l.heardAt = tick
	l.unanswered = 0
	l.silent = false
}

func (l *liveness) isSteady(tick int) bool {
	return l.unanswered < 2 && tick-l.steadySince >= steadyAfter
}

// isDue reports whether the hub should get an echo at this tick. mayRelay is true of the relay and the hubs before it.
// While the relay is in doubt, it matters which of the others live.
func (l *liveness) isDue(tick int, mayRelay, relayInDoubt bool) bool {
	every := spareEvery
	switch {
	case l.silent:
		every = silentEvery
	case l.unanswered > 0, relayInDoubt:
		every = 1
	case mayRelay:
		every = relayEvery
	}
	return l.probedAt == 0 || tick-l.probedAt >= every
}
