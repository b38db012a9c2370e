package direct

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	// tryLimit is how long a ping waits for a direct path, and echoLimit how long for an answer through the hub.
	tryLimit  = 3 * time.Second
	echoLimit = time.Second
	// neighboursTried is how many workers `doctor` calls.
	neighboursTried = 3
)

// Busy lists the workers that have traffic with this one.
func (p *Paths) Busy(ctx context.Context) []report.Peer {
	p.mu.Lock()
	busy, _ := p.kernel.table.Busy() // Without the table, no traffic is seen.
	paths := p.view.pathsTo(busy)
	p.mu.Unlock()

	return p.describe(ctx, paths)
}

// Ping tries the path to the worker of this name or address.
func (p *Paths) Ping(ctx context.Context, name string) (report.Peer, error) {
	p.awaitList(ctx)
	p.mu.Lock()
	found, err := p.view.find(name)
	p.mu.Unlock()
	if err != nil {
		return report.Peer{}, err
	}

	paths := []*path{found}
	p.try(ctx, paths)
	return p.describe(ctx, paths)[0], nil
}

// Neighbours tries the paths to a few workers of this machine's own network.
func (p *Paths) Neighbours(ctx context.Context) ([]report.Peer, error) {
	p.awaitList(ctx)
	p.mu.Lock()
	why := p.view.whyNone()
	busy, _ := p.kernel.table.Busy() // Traffic only decides which neighbours come first.
	paths := p.view.neighbours(busy, neighboursTried)
	p.mu.Unlock()
	if why != nil {
		return nil, why
	}

	p.try(ctx, paths)
	return p.describe(ctx, paths), nil
}

// await returns once done holds, or the limit has passed. It calls done with the lock held.
func (p *Paths) await(ctx context.Context, limit time.Duration, done func(now time.Time) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	for retry.Sleep(ctx, 5*time.Millisecond) {
		p.mu.Lock()
		finished := done(time.Now())
		p.mu.Unlock()
		if finished {
			return
		}
	}
}

// awaitList gives a service that has only just started the time to get its list.
func (p *Paths) awaitList(ctx context.Context) {
	p.await(ctx, tryLimit, func(now time.Time) bool { return p.view.paths != nil || now.Sub(p.started) > tryLimit })
}

// try gives workers traffic, and their direct paths the time to come up.
func (p *Paths) try(ctx context.Context, paths []*path) {
	p.mu.Lock()
	for _, path := range paths {
		pathprobe.Nudge(path.Address)
		path.retryNow(time.Now())
	}
	p.mu.Unlock()

	p.await(ctx, tryLimit, func(now time.Time) bool {
		pending := func(path *path) bool { return p.view.usable(path) && !path.answers(now) }
		return p.view.whyNone() != nil || !slices.ContainsFunc(paths, pending)
	})
}

// measureViaHub sends an echo through the hub to each worker that does not answer directly, and waits for the answers.
func (p *Paths) measureViaHub(ctx context.Context, paths []*path, began time.Time) {
	if p.view.echoErr != nil {
		return
	}
	p.mu.Lock()
	for _, path := range paths {
		if !path.answers(began) {
			p.echoes.Send(path.Address, pathprobe.ViaHub, pathprobe.LeastSize)
		}
	}
	p.mu.Unlock()

	p.await(ctx, echoLimit, func(now time.Time) bool {
		pending := func(path *path) bool { return !path.answers(now) && path.viaHub.at.Before(began) }
		return !slices.ContainsFunc(paths, pending)
	})
}

// describe returns the paths as commands print them, by name. The list is never nil, since it is printed as JSON.
func (p *Paths) describe(ctx context.Context, paths []*path) []report.Peer {
	began := time.Now()
	p.measureViaHub(ctx, paths, began)
	device, _ := netdump.Device(p.view.Interface) // Without the link there are no endpoints to show.
	relay := netdump.AddrPort(netmap.Relay(device).Endpoint)
	sessions := netmap.PeersByKey(device)

	p.mu.Lock()
	defer p.mu.Unlock()
	direct, _ := p.kernel.table.Direct() // The kernel chooses the path. Without the table, none is direct.
	peers := []report.Peer{}
	for _, path := range paths {
		peer := report.Peer{Name: path.Name, Address: path.Address}
		if session := sessions[path.key()]; session != nil && slices.Contains(direct, path.Address) {
			peer.Path = report.Direct
			peer.Endpoint = netdump.AddrPort(session.Endpoint)
			peer.RoundTrip = new(path.direct.roundTrip.Seconds())
		} else {
			peer.Path = report.ViaHub
			peer.Endpoint = relay
			peer.Reason = p.view.whyHub(path)
			if path.viaHub.at.After(began) {
				peer.RoundTrip = new(path.viaHub.roundTrip.Seconds())
			}
		}
		peers = append(peers, peer)
	}
	slices.SortFunc(peers, func(a, b report.Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}
