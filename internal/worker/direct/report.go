package direct

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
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
	// neighboursTried is how many `doctor` calls.
	neighboursTried = 3
)

// await returns once done holds, or the limit has passed.
func (w *worker) await(ctx context.Context, limit time.Duration, done func(now time.Time) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for waiting := true; waiting && retry.Sleep(ctx, 5*time.Millisecond); {
		w.locked(func(now time.Time) { waiting = !done(now) })
	}
}

// awaitList is for a service that has only just started.
func (w *worker) awaitList(ctx context.Context) {
	w.await(ctx, tryLimit, func(now time.Time) bool { return w.paths != nil || now.Sub(w.confirmed) > tryLimit })
}

// try gives workers traffic, and their direct paths the time to come up.
func (w *worker) try(ctx context.Context, paths []*path) {
	w.locked(func(now time.Time) {
		for _, p := range paths {
			pathprobe.Nudge(p.Address)
			if p.calls > 0 { // What was in the way may have been mended.
				p.calls, p.nextCall = 0, now
			}
		}
	})
	w.await(ctx, tryLimit, func(now time.Time) bool {
		pending := func(p *path) bool { return w.usable(p) && !p.answers(now) }
		return w.whyNone() != nil || !slices.ContainsFunc(paths, pending)
	})
}

// describe measures the round trips of those that go through the hub.
func (w *worker) describe(ctx context.Context, paths []*path) []report.Peer {
	began, peers := time.Now(), []report.Peer{}
	w.locked(func(now time.Time) {
		for _, p := range paths {
			if !p.answers(now) {
				w.echoes.Send(p.Address, pathprobe.ViaHub, pathprobe.LeastSize)
			}
		}
	})
	w.await(ctx, echoLimit, func(now time.Time) bool {
		return !slices.ContainsFunc(paths, func(p *path) bool { return !p.answers(now) && p.viaHub.at.Before(began) })
	})
	device, _ := netdump.Device(w.Interface) // Without the link there are no endpoints.
	hub := netdump.AddrPort(netmap.Relay(device).Endpoint)
	byKey := netmap.PeersByKey(device)
	w.locked(func(time.Time) {
		direct, _ := w.table.Direct() // The kernel chooses. Without the table, none is direct.
		for _, p := range paths {
			peer := report.Peer{Name: p.Name, Address: p.Address, Path: report.ViaHub, Endpoint: hub}
			if session := byKey[p.key()]; session != nil && slices.Contains(direct, p.Address) {
				peer.Path, peer.Endpoint = report.Direct, netdump.AddrPort(session.Endpoint)
				peer.RoundTrip = new(p.direct.roundTrip.Seconds())
			} else if peer.Reason = w.whyHub(p); p.viaHub.at.After(began) {
				peer.RoundTrip = new(p.viaHub.roundTrip.Seconds())
			}
			peers = append(peers, peer)
		}
	})
	slices.SortFunc(peers, func(a, b report.Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

func (w *worker) busyPaths() (paths []*path) {
	busy, _ := w.table.Busy() // Without the table, no traffic is seen.
	for _, addr := range busy {
		if p := w.paths[addr]; p != nil {
			paths = append(paths, p)
		}
	}
	return paths
}

func (w *worker) busyPeers(ctx context.Context, _ struct{}) ([]report.Peer, error) {
	var paths []*path
	w.locked(func(time.Time) { paths = w.busyPaths() })
	return w.describe(ctx, paths), nil
}

func (w *worker) ping(ctx context.Context, name string) (none report.Peer, err error) {
	var paths []*path
	w.awaitList(ctx)
	w.locked(func(time.Time) {
		for addr, p := range w.paths {
			if strings.EqualFold(p.Name, name) || addr.String() == name {
				paths = []*path{p}
			}
		}
		switch {
		case w.paths == nil:
			err = reason(NoList, "the hub has not given this machine its list of workers", "see: wgjoin doctor")
		case strings.EqualFold(w.self.Name, name) || w.Address.String() == name:
			err = fault.Usage("that is this machine", "give another worker's name")
		case paths == nil:
			err = fault.Usage("the hub lists no worker of that name or address",
				"see on the hub: wgjoin hub nodes; the server and static workers are always reached through the hub")
		}
	})
	if err != nil {
		return none, err
	}
	w.try(ctx, paths)
	return w.describe(ctx, paths)[0], nil
}

// neighbours tries a few workers of this machine's own network, those with traffic first.
func (w *worker) neighbours(ctx context.Context, _ struct{}) (_ []report.Peer, err error) {
	var paths []*path
	w.awaitList(ctx)
	w.locked(func(time.Time) {
		if why := w.whyNone(); why != nil {
			err = why
			return
		}
		for _, p := range slices.AppendSeq(w.busyPaths(), maps.Values(w.paths)) {
			if len(paths) < neighboursTried && w.usable(p) && w.isNeighbour(p) && !slices.Contains(paths, p) {
				paths = append(paths, p)
			}
		}
	})
	w.try(ctx, paths)
	return w.describe(ctx, paths), err
}
