package direct

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// list is the hub's word on the workers. The zero value is none.
type list struct {
	cursor protocol.Cursor
	// confirmed is when the request that the hub last answered was sent.
	confirmed time.Time
	hubOff    bool
	self      protocol.Worker
	paths     map[netip.Addr]*path
}

func (l *list) lapsed(now time.Time) bool {
	return !l.confirmed.IsZero() && now.Sub(l.confirmed) > protocol.PeersLife
}

// update keeps what is known of the path to each worker that stays. It reports whether the reply had any news.
func (l *list) update(reply protocol.PeersReply, own netip.Addr, asked time.Time) (news bool) {
	old := l.paths
	if l.cursor, l.confirmed, l.hubOff = reply.Cursor, asked, reply.Off; reply.Whole || old == nil {
		l.paths = make(map[netip.Addr]*path, len(reply.Workers))
	}
	for _, addr := range reply.Gone {
		delete(l.paths, addr)
	}
	for _, worker := range reply.Workers {
		switch p := old[worker.Address]; {
		case worker.Address == own:
			l.self = worker
		case p != nil && p.PublicKey == worker.PublicKey:
			p.Worker, l.paths[worker.Address] = worker, p
		default:
			l.paths[worker.Address] = &path{Worker: worker}
		}
	}
	return reply.Whole || len(reply.Gone)+len(reply.Workers) > 0
}

// oldHubPause is between two requests to a hub that knows of no direct paths, or not of this machine.
const oldHubPause = 15 * time.Second

// follow asks the hub for news until ctx ends. It is back within a few seconds of the hub, to hear of removals in time.
func (w *worker) follow(ctx context.Context, provider cloud.Provider) {
	defer provider.Close()
	network := provider.Network(ctx)
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	for ctx.Err() == nil {
		err := w.listen(ctx, network, backoff.Reset)
		pause := backoff.Next()
		if fault.Has(err, protocol.Removed, protocol.UnknownKey, protocol.Unavailable) { // It is no member any more.
			w.locked(w.forget)
		}
		if errors.Is(err, protocol.ErrNoRoute) || fault.Has(err, protocol.Removed) {
			pause = oldHubPause
		}
		retry.Sleep(ctx, pause)
	}
}

// listen returns only with an error.
func (w *worker) listen(ctx context.Context, network string, answered func()) error {
	enrolment, err := state.ReadEnrolment(w.Root)
	if err != nil || !enrolment.Keys.Whole() {
		return err
	}
	node, _ := state.ReadNode(w.Root) // Without it, DNS must do.
	client := enrolment.Client(node)
	defer client.Close()
	var local netip.AddrPort
	for looked := (time.Time{}); ; answered() {
		if time.Since(looked) > checkEvery {
			local, looked = w.localEndpoint(), time.Now()
		}
		request := protocol.PeersRequest{Terms: enrolment.Lease.Terms()}
		w.locked(func(time.Time) { request.Since, request.Offer = w.cursor, w.offer(local, network) })
		asked := time.Now()
		reply, err := protocol.PeersRoute.Post(ctx, client, request)
		if fault.Has(err, protocol.Outdated) {
			answered()
			w.renew(ctx, request.Terms, fault.From(err).What)
		}
		if err != nil {
			return err
		}
		applied := true
		w.locked(func(now time.Time) {
			if w.update(reply, w.Address, asked) {
				applied = w.sync(now)
			}
			if !applied { // The next request would tell the hub that those who left are forgotten here.
				w.cursor = protocol.Cursor{}
			}
		})
		if !applied {
			return errors.New("the list is not in force")
		}
	}
}

// renewLimit is how long an attempt gets to fetch the lease, before another is asked for in its place.
const renewLimit = 15 * time.Second

// renew asks for a new attempt, unless one has replaced the lease meanwhile, and waits until it has.
func (w *worker) renew(ctx context.Context, outdated protocol.Terms, why string) {
	ctx, cancel := context.WithTimeout(ctx, renewLimit)
	defer cancel()
	replaced := func() bool {
		enrolment, _ := state.ReadEnrolment(w.Root) // listen reports one that cannot be read.
		return enrolment.Lease.Terms() != outdated
	}
	if !replaced() {
		w.rejoin(why)
	}
	backoff := retry.Backoff{First: 50 * time.Millisecond, Max: time.Second}
	_ = backoff.Until(ctx, func() (bool, error) { return replaced(), nil })
}

func (w *worker) offer(local netip.AddrPort, network string) protocol.Offer {
	switch {
	case !w.On:
		return protocol.Offer{Ability: protocol.SwitchedOff}
	case w.tableErr != nil:
		return protocol.Offer{Ability: protocol.NoNFTables}
	}
	return protocol.Offer{Ability: protocol.Able, Local: local, Network: network}
}
