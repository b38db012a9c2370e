package hubclient

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// echoes is a socket for ICMP echoes, as package pathprobe opens it.
type echoes interface {
	Send(to netip.Addr, mark pathprobe.Mark, size int)
	Receive(use func(pathprobe.Answer))
	Close()
}

// prober drives the ranking's clock: it sends the echoes that each tick asks for, and passes on each decision.
type prober struct {
	client *Client
	to     Subscribers
	log    progress.Sink
	// ticked tells the poll to look at its hub again.
	ticked chan<- struct{}
}

func (p *prober) run(ctx context.Context) {
	for ctx.Err() == nil {
		held := p.client.membership()
		if canFailOver(held) {
			p.probe(ctx)
			continue
		}
		select {
		case <-held.replaced:
		case <-ctx.Done():
		}
	}
}

func canFailOver(held membership) bool { return len(failoverHubs(held.enrolment.Lease.AllHubs())) > 0 }

// probe returns when ctx ends, or no choice of hub is left.
func (p *prober) probe(ctx context.Context) {
	socket, err := p.client.openEchoes()
	if err != nil {
		p.log.Warn("the hubs cannot be probed, so no other takes over if the relay fails: %v", err)
		p.everyTick(ctx, func() {}) // The poll must still be able to leave a stale hub.
		return
	}

	var receiving sync.WaitGroup
	receiving.Go(func() {
		socket.Receive(func(answer pathprobe.Answer) { p.client.ranking.Heard(answer.From) })
	})
	p.everyTick(ctx, func() { p.decide(socket) })
	socket.Close()
	receiving.Wait()
}

func (p *prober) everyTick(ctx context.Context, work func()) {
	ticker := time.NewTicker(TickEvery)
	defer ticker.Stop()

	for ctx.Err() == nil && canFailOver(p.client.membership()) {
		work()
		select {
		case p.ticked <- struct{}{}:
		default: // The poll has yet to take the last one.
		}

		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (p *prober) decide(socket echoes) {
	decision := p.client.ranking.Tick()
	if decision.Move != "" {
		p.to.RelayMoved(decision.Move)
	}
	for _, hub := range decision.Redial {
		p.to.Redial(hub)
	}
	for _, hub := range decision.Echo {
		socket.Send(hub, pathprobe.ViaHub, pathprobe.LeastSize)
	}
}
