package api

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	maxBody     = 32 << 10
	maxHeader   = 4 << 10
	readTimeout = 10 * time.Second
	workTimeout = 25 * time.Second
	idleTimeout = 10 * time.Second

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

// Limits are the rates that the routes share. They are safe for concurrent use.
//
// The port faces the internet, and a whole Auto Scaling group may stand behind one address. So only failures count
// against a source, and known keys and good invites pass whatever their source has done.
type Limits struct {
	sts *rate.Limiter
	// notes bounds, for all sources together, the refusals that are recorded though they count against no source.
	notes *rate.Limiter
	// wrongProtocols is the same for callers whose protocol is not served, so that a fleet of them crowds no note out.
	wrongProtocols *rate.Limiter
	// restarts spreads the restarts of k3s that the hub sets off.
	restarts *rate.Limiter

	mu       sync.Mutex
	failures map[netip.Prefix]*rate.Limiter
}

// NewLimits returns limits of which nothing is used up.
func NewLimits() *Limits {
	return &Limits{
		sts:            rate.NewLimiter(stsPerSecond, stsBurst),
		notes:          rate.NewLimiter(failuresPerSecond, failureBurst),
		wrongProtocols: rate.NewLimiter(failuresPerSecond, failureBurst),
		restarts:       rate.NewLimiter(restartsPerSecond, restartBurst),
		failures:       map[netip.Prefix]*rate.Limiter{},
	}
}

// sourceOf counts an IPv6 /64 as one source, since a single machine has that many addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix
}

// parseAddr returns the address of a connection's end.
func parseAddr(addrPort string) netip.Addr {
	end, _ := netip.ParseAddrPort(addrPort)
	return end.Addr().Unmap().WithZone("")
}

// countFailure reports whether the failure's source is still within its allowance.
func (l *Limits) countFailure(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	source := sourceOf(addr)
	if l.failures[source] == nil {
		if len(l.failures) == maxSources {
			clear(l.failures)
		}
		l.failures[source] = rate.NewLimiter(failuresPerSecond, failureBurst)
	}
	return l.failures[source].AllowN(now, 1)
}

func (l *Limits) mayAskSTS(addr netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if failures := l.failures[sourceOf(addr)]; failures != nil && failures.TokensAt(now) < 1 {
		return false
	}
	return l.sts.AllowN(now, 1)
}
