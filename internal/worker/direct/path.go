package direct

import (
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// probeEvery lets three probes in a row be lost before the kernel falls back.
	probeEvery = firewall.DirectFor / 4
	// fullEvery makes every third probe a full-size one. The others are small, since bytes between zones cost money.
	fullEvery = 2 * probeEvery
	// maxPause is between two calls to a worker that does not answer.
	maxPause = 15 * time.Second
)

// path is what is known of the way to one worker. Its methods do no I/O.
type path struct {
	protocol.Worker
	// probed says that it has traffic, and one of the places among those that are probed.
	probed bool
	// The last answers, with their times.
	direct, full, viaHub answer
	// calls counts those since it last answered, and nextCall is when another may be made.
	calls    int
	nextCall time.Time
	// handshake is the last that was seen, and callsSince counts the calls that followed it.
	handshake  time.Time
	callsSince int
}

type answer struct {
	at        time.Time
	roundTrip time.Duration
}

func (p *path) answers(now time.Time) bool { return now.Sub(p.direct.at) < firewall.DirectFor }

// isNarrow reports whether handshakes cross the path and probes do not. A handshake counts until both endpoints have
// been called again, since only one of them may work.
func (p *path) isNarrow() bool {
	return p.calls > 0 && p.handshake.After(p.direct.at) && p.callsSince <= 2
}

// probeSize is the MTU until an echo of that size comes back. So small ones never keep a narrow path in use.
func (p *path) probeSize(now time.Time, mtu int) int {
	if now.Sub(p.full.at) > fullEvery+probeEvery/2 {
		return mtu
	}
	return pathprobe.LeastSize
}

func (p *path) heard(a pathprobe.Answer, now time.Time, mtu int) {
	heard := answer{now, a.RoundTrip}
	if a.Mark != pathprobe.Direct {
		p.viaHub = heard
		return
	}
	p.direct, p.calls = heard, 0
	if a.Size == mtu {
		p.full = heard
	}
}

// wake gives a path that worked before the time to do so again, as it is.
func (p *path) wake(now time.Time) {
	p.probed = true
	if p.calls == 0 && !p.direct.at.IsZero() {
		p.nextCall = now.Add(2 * probeEvery)
	}
}

func (p *path) due(now time.Time) bool { return p.probed && !p.answers(now) && !now.Before(p.nextCall) }

// call returns the endpoint at which to start a new handshake, or none if one has just succeeded. The local
// endpoint gets a moment, and the one that the hub sees the rest of the time: two NATs open only if both ends call.
func (p *path) call(now, handshake time.Time, local, seen netip.AddrPort) (none netip.AddrPort) {
	pause := min(probeEvery<<min(p.calls/2+1, 8), maxPause) - probeEvery/2 // Half a tick early is that tick.
	if handshake.After(p.handshake) {
		p.handshake, p.callsSince, p.nextCall = handshake, 0, now.Add(pause)
		return none
	}
	p.calls++
	p.callsSince++
	if local.IsValid() && seen.IsValid() && local != seen && p.calls%2 == 1 {
		p.nextCall = now.Add(probeEvery / 2)
		return local
	}
	p.nextCall = now.Add(pause)
	if seen.IsValid() {
		return seen
	}
	return local
}
