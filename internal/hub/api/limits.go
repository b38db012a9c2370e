package api

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// The listener faces the internet, and a whole Auto Scaling group may stand behind one address.
// So only failures count against a source, and known keys and good invites pass whatever it has done.
const (
	maxBody           = 32 << 10
	maxHeader         = 4 << 10
	readTimeout       = 10 * time.Second
	workTimeout       = 25 * time.Second
	idleTimeout       = 10 * time.Second
	stsPerSecond      = 100
	stsBurst          = 1000
	failuresPerSecond = 1
	failureBurst      = 50
	maxSources        = 10000
	restartsPerSecond = 1
	restartBurst      = 20
)

var errSlowDown = &fault.Error{
	Code: protocol.SlowDown,
	What: "the hub has had too many failed requests from this address, or is too busy",
	Fix:  "see why on the hub: wgjoin hub nodes",
}

// limits is ready to use as its zero value.
type limits struct {
	mu                   sync.Mutex
	failures             map[netip.Prefix]*rate.Limiter
	sts, notes, restarts *rate.Limiter
}

// sourceOf counts an IPv6 /64 as one, since a single machine has that many addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix
}

func remoteAddr(text string) netip.Addr {
	remote, _ := netip.ParseAddrPort(text)
	return remote.Addr().Unmap().WithZone("")
}

// failed counts a failure, and reports whether its source is within its allowance.
func (l *limits) failed(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := sourceOf(addr)
	if l.failures[source] == nil {
		if l.failures == nil || len(l.failures) == maxSources {
			l.failures = map[netip.Prefix]*rate.Limiter{}
		}
		l.failures[source] = rate.NewLimiter(failuresPerSecond, failureBurst)
	}
	return l.failures[source].AllowN(now, 1)
}

// mayNote bounds, for all sources together, the refusals that are noted though they count against none.
func (l *limits) mayNote(now time.Time) bool {
	return l.allow(&l.notes, failuresPerSecond, failureBurst, now)
}

// mayRestart spreads the restarts of k3s that the hub sets off.
func (l *limits) mayRestart(now time.Time) bool {
	return l.allow(&l.restarts, restartsPerSecond, restartBurst, now)
}

func (l *limits) allow(limiter **rate.Limiter, perSecond rate.Limit, burst int, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if *limiter == nil {
		*limiter = rate.NewLimiter(perSecond, burst)
	}
	return (*limiter).AllowN(now, 1)
}

func (l *limits) mayAskSTS(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sts == nil {
		l.sts = rate.NewLimiter(stsPerSecond, stsBurst)
	}
	failures := l.failures[sourceOf(addr)]
	return (failures == nil || failures.TokensAt(now) >= 1) && l.sts.AllowN(now, 1)
}
