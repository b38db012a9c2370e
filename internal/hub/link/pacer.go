package link

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/time/rate"
)

// handshakeGap keeps a burst of joins from starting its handshakes at once. From 128 queued, WireGuard demands cookies,
// and nearly all of them then wait 5 s.
const handshakeGap = 2 * time.Millisecond

// Pacer spaces all that sets off a handshake. It is safe for concurrent use.
type Pacer struct {
	limiter *rate.Limiter
	nudge   func(netip.Addr)
}

// NewPacer takes [Machine.Nudge].
func NewPacer(nudge func(netip.Addr)) *Pacer {
	return &Pacer{limiter: rate.NewLimiter(rate.Every(handshakeGap), 1), nudge: nudge}
}

// Wait returns when it is the caller's turn to set off a handshake, or ctx would end before that.
func (p *Pacer) Wait(ctx context.Context) { _ = p.limiter.Wait(ctx) }

// Call makes the idle workers at these addresses answer.
func (p *Pacer) Call(ctx context.Context, addresses []netip.Addr) {
	for _, addr := range addresses {
		if p.limiter.Wait(ctx) != nil {
			return
		}
		p.nudge(addr)
	}
}
