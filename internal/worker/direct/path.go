package direct

import (
	"net/netip"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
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
	// probed says that the worker has traffic, and one of the places among the probed.
	probed bool

	// direct is the last answer on the direct path, and full the last such answer of full size.
	// viaHub is the last answer through the hub.
	direct answer
	full   answer
	viaHub answer

	// calls counts the calls since the worker last answered, and nextCall is when another may be made.
	calls    int
	nextCall time.Time
	// handshake is the last one that was seen, and callsSince counts the calls that followed it.
	handshake  time.Time
	callsSince int
}

type answer struct {
	at        time.Time
	roundTrip time.Duration
}

func (p *path) key() wgtypes.Key {
	key, _ := wgtypes.ParseKey(p.PublicKey) // The hub has checked the key.
	return key
}

func (p *path) alias() netip.Addr {
	alias, _ := netmap.Alias(p.Address) // Only usable paths become peers, and those have an alias.
	return alias
}

func (p *path) answers(now time.Time) bool { return now.Sub(p.direct.at) < firewall.DirectFor }

// isNarrow reports whether handshakes cross the path and probes do not. A handshake counts until both endpoints have
// been called again, since only one of them may work.
func (p *path) isNarrow() bool {
	return p.calls > 0 && p.handshake.After(p.direct.at) && p.callsSince <= 2
}

// probeSize is the MTU until an echo of that size comes back. So small echoes never keep a narrow path in use.
func (p *path) probeSize(now time.Time, mtu int) int {
	if now.Sub(p.full.at) > fullEvery+probeEvery/2 {
		return mtu
	}
	return pathprobe.LeastSize
}

func (p *path) heard(echo pathprobe.Answer, now time.Time, mtu int) {
	heard := answer{at: now, roundTrip: echo.RoundTrip}
	if echo.Mark != pathprobe.Direct {
		p.viaHub = heard
		return
	}
	p.direct = heard
	p.calls = 0
	if echo.Size == mtu {
		p.full = heard
	}
}

// wake gives a path that worked before the time to do so again, before its peer is replaced.
func (p *path) wake(now time.Time) {
	p.probed = true
	if p.calls == 0 && !p.direct.at.IsZero() {
		p.nextCall = now.Add(2 * probeEvery)
	}
}

// retryNow drops the backoff of a path that has failed, since what was in its way may have been mended.
func (p *path) retryNow(now time.Time) {
	if p.calls > 0 {
		p.calls = 0
		p.nextCall = now
	}
}

func (p *path) due(now time.Time) bool { return p.probed && !p.answers(now) && !now.Before(p.nextCall) }

// call returns the endpoint at which to start a new handshake, or zero if one has just succeeded. The local
// endpoint gets a moment, and the one that the hub sees the rest of the time: two NATs open only if both ends call.
func (p *path) call(now, handshake time.Time, local, seen netip.AddrPort) netip.AddrPort {
	pause := p.pause()
	if handshake.After(p.handshake) {
		p.handshake = handshake
		p.callsSince = 0
		p.nextCall = now.Add(pause)
		return netip.AddrPort{}
	}

	p.calls++
	p.callsSince++
	hasBoth := local.IsValid() && seen.IsValid() && local != seen
	if hasBoth && p.calls%2 == 1 {
		p.nextCall = now.Add(probeEvery / 2)
		return local
	}
	p.nextCall = now.Add(pause)
	if seen.IsValid() {
		return seen
	}
	return local
}

// pause doubles with every second call. It ends half a tick early, so that the call is due at that tick.
func (p *path) pause() time.Duration {
	doublings := min(p.calls/2+1, 8)
	return min(probeEvery<<doublings, maxPause) - probeEvery/2
}
