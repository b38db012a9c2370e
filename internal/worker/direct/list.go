package direct

import (
	"context"
	"errors"
	"net/netip"
	"sync"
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
	// mixed says that a hub's whole list was passed over, since that hub was behind.
	mixed bool
}

func (l *list) lapsed(now time.Time) bool {
	return !l.confirmed.IsZero() && now.Sub(l.confirmed) > protocol.PeersLife
}

// update keeps what is known of the path to each worker that stays. It reports whether the reply had any news.
func (l *list) update(reply protocol.PeersReply, own netip.Addr, asked time.Time) (news bool) {
	old := l.paths
	l.cursor, l.confirmed, l.hubOff = reply.Cursor, asked, reply.Off
	if reply.Whole || old == nil {
		l.paths = make(map[netip.Addr]*path, len(reply.Workers))
	}
	for _, addr := range reply.Gone {
		delete(l.paths, addr)
	}
	for _, worker := range reply.Workers {
		p := old[worker.Address]
		switch {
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

// temper returns what to take of a reply from one of several hubs, so that a change of hub ends no direct path. A hub
// that is behind may lack workers, and any may have yet to learn what a worker has offered to another.
func (l *list) temper(reply protocol.PeersReply, behind bool) protocol.PeersReply {
	switch {
	case reply.Whole && behind && l.paths != nil:
		reply.Whole, reply.Workers, l.mixed = false, nil, true
	case reply.Whole:
		l.mixed = false
	case l.mixed && !behind:
		reply.Cursor = protocol.Cursor{} // It has caught up, so its whole list is asked for again.
	}
	for i, worker := range reply.Workers {
		if p := l.paths[worker.Address]; reply.Whole && p != nil && p.PublicKey == worker.PublicKey &&
			worker.Ability == "" {
			reply.Workers[i] = p.Worker
		}
	}
	return reply
}

// oldHubPause is between two requests to a hub that knows of no direct paths, or not of this machine.
const oldHubPause = 15 * time.Second

// silenceEvery is how often a request that waits looks whether its hub has fallen silent.
const silenceEvery = 500 * time.Millisecond

// follow asks the hub for news until ctx ends. It is back within a few seconds of the hub, to hear of removals in time.
func (w *worker) follow(ctx context.Context, provider cloud.Provider) {
	defer provider.Close()
	network := provider.Network(ctx)
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	for ctx.Err() == nil {
		err := w.listen(ctx, network, backoff.Reset)
		if errors.Is(err, errOtherHub) {
			continue
		}
		pause := backoff.Next()
		if fault.Has(err, protocol.Removed, protocol.UnknownKey, protocol.Unavailable) { // It is no member any more.
			w.locked(w.forget)
		}
		if fault.Has(err, protocol.WrongProtocol, protocol.Removed) {
			pause = oldHubPause
		}
		retry.Sleep(ctx, pause)
	}
}

// errOtherHub ends the requests to one hub, since another is to be asked.
var errOtherHub = errors.New("another hub is to be asked")

// listen returns only with an error.
func (w *worker) listen(ctx context.Context, network string, answered func()) error {
	enrolment, err := state.ReadEnrolment(w.Root)
	if err != nil || !enrolment.Keys.Whole() {
		return err
	}
	node, _ := state.ReadNode(w.Root) // Without it, DNS must do.
	client, roster := enrolment.Client(node, w.tour.first), enrolment.Lease.Several()
	defer client.Close()
	polled := func() protocol.Hub { return enrolment.HubAt(node, client.InUse()) }
	var local netip.AddrPort
	for looked := (time.Time{}); ; answered() {
		if time.Since(looked) > checkEvery {
			local, looked = w.localEndpoint(), time.Now()
		}
		request := protocol.PeersRequest{LeaseVersion: termsOf(enrolment.Lease)}
		w.locked(func(time.Time) { request.Since, request.Offer = w.cursor, w.offer(local, network) })
		asked := time.Now()
		reply, err := w.poll(ctx, client, request, roster, polled)
		if err == nil || fault.Has(err, protocol.Outdated) {
			w.hubs.polled.Store(new(client.InUse().Address))
		}
		switch {
		case fault.Has(err, protocol.Outdated):
			answered()
			w.renew(ctx, request.LeaseVersion, fault.From(err).What)
			w.tour.first = "" // If this hub could not give a lease, the one that did accepts it.
		case fault.Has(err, protocol.NoQuorum): // Nobody is removed without a quorum, so the list holds.
			w.locked(func(time.Time) { w.confirmed = asked })
		}
		if err != nil {
			return err
		}
		hub := polled()
		behind := w.tour.answered(hub, reply.StaleHubs)
		if !w.apply(reply, asked, roster != nil, behind) {
			return errors.New("the list is not in force")
		}
		if behind && w.tour.leave(hub.Address, roster, w.hubs.Relay.Silent, time.Now()) {
			return errOtherHub // The relay stays until the others are heard: all may have lost the quorum.
		}
		w.hubs.Relay.SetBehind(w.tour.behind)
	}
}

// poll makes one request. As soon as another hub is worth asking, it gives up one that has stopped answering echoes,
// or has said that it is behind.
func (w *worker) poll(ctx context.Context, client *protocol.Client, request protocol.PeersRequest,
	roster []protocol.Hub, polled func() protocol.Hub) (reply protocol.PeersReply, err error) {
	if roster == nil {
		return protocol.PeersRoute.Post(ctx, client, request)
	}
	var asking sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	asking.Go(func() {
		defer cancel()
		reply, err = protocol.PeersRoute.Post(ctx, client, request)
	})
	left, silent := false, w.hubs.Relay.Silent
	for !left && retry.Sleep(ctx, silenceEvery) {
		if hub := polled().Address; silent(hub) || hub.IsValid() && hub == w.tour.unfit {
			left = w.tour.leave(hub, roster, silent, time.Now())
			if !left {
				w.hubs.Relay.SetBehind(w.tour.behind)
			}
		}
	}
	cancel()
	asking.Wait()
	if left {
		return protocol.PeersReply{}, errOtherHub
	}
	return reply, err
}

// apply reports whether the reply is in force.
func (w *worker) apply(reply protocol.PeersReply, asked time.Time, several, behind bool) (applied bool) {
	w.locked(func(now time.Time) {
		if several {
			reply = w.temper(reply, behind)
		}
		applied = !w.update(reply, w.Address, asked) || w.sync(now)
		if !applied {
			w.cursor = protocol.Cursor{} // The next request would tell the hub that those who left are forgotten here.
		}
	})
	return applied
}

// renewLimit is how long an attempt gets to fetch the lease, before another is asked for in its place.
const renewLimit = 15 * time.Second

// renew asks for a new attempt, unless one has replaced the lease meanwhile, and waits until it has.
func (w *worker) renew(ctx context.Context, outdated protocol.LeaseVersion, why string) {
	ctx, cancel := context.WithTimeout(ctx, renewLimit)
	defer cancel()
	replaced := func() bool {
		enrolment, _ := state.ReadEnrolment(w.Root) // listen reports one that cannot be read.
		return termsOf(enrolment.Lease) != outdated
	}
	if !replaced() {
		w.hubs.Rejoin(why)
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
