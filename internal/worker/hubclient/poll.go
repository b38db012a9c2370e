package hubclient

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	// pollDelay is the wait before the first request. A boot has better uses for that moment.
	pollDelay = 500 * time.Millisecond
	// renewLimit is how long an attempt gets to fetch a new lease, before another is asked for in its place.
	renewLimit = 15 * time.Second
	// refusedPause is between two requests to a hub that has removed this machine, or cannot serve its protocol.
	refusedPause = 15 * time.Second
)

// errReconnect ends the requests on one connection, since another hub is to be asked, or with another lease.
var errReconnect = errors.New("the poll starts over")

// poller keeps the one request open that a worker always has at a hub.
type poller struct {
	client *Client
	to     Subscribers
	log    progress.Sink
	ticked <-chan struct{}

	list     workerList
	backoff  retry.Backoff
	refusals progress.Repeats
	// staleHub is the hub of the last reply, if that hub has called itself stale.
	staleHub netip.Addr
}

// run is back within a few seconds of a hub that was away, so that the worker hears of removals in time.
func (p *poller) run(ctx context.Context) {
	p.backoff = retry.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	if !retry.Sleep(ctx, pollDelay) {
		return
	}
	for ctx.Err() == nil {
		held := p.client.membership()
		err := p.listen(ctx, held)
		p.recoverFrom(ctx, held, err)
	}
}

// recoverFrom acts on the error that has ended a connection, and returns once the next should begin.
func (p *poller) recoverFrom(ctx context.Context, held membership, err error) {
	switch {
	case errors.Is(err, errReconnect):
	case fault.Has(err, protocol.Outdated):
		p.backoff.Reset()
		p.to.Outdated(fault.From(err).What)
		pause(ctx, held, renewLimit)
		p.client.ranking.prefer("") // If this hub could not give a lease, the hub that gave the old one accepts it.
	case fault.Has(err, protocol.Removed):
		p.dropList()
		pause(ctx, held, refusedPause)
	case fault.Has(err, protocol.UnknownKey, protocol.Unavailable): // The machine is no member any more.
		p.dropList()
		pause(ctx, held, p.backoff.Next())
	case fault.Has(err, protocol.WrongProtocol):
		p.refusals.TellError(ctx, err, func(why string) { p.log.Warn("%s", why) })
		pause(ctx, held, refusedPause)
	default:
		pause(ctx, held, p.backoff.Next())
	}
}

// pause ends early if the lease is replaced.
func pause(ctx context.Context, held membership, length time.Duration) {
	select {
	case <-time.After(length):
	case <-held.replaced:
	case <-ctx.Done():
	}
}

func (p *poller) dropList() {
	p.list = workerList{}
	_ = p.to.Workers(Workers{Changed: true}) // The subscriber reports its own failure, and there is nothing to confirm.
}

// listen makes one request after another on one connection. It returns only with an error.
func (p *poller) listen(ctx context.Context, held membership) error {
	conn := p.client.connect(p.client.whereToLook(held.enrolment, held.node), held.enrolment)
	defer conn.Close()

	for {
		if err := p.exchange(ctx, held, conn); err != nil {
			return err
		}
		p.backoff.Reset()
		p.refusals = progress.Repeats{}
	}
}

// exchange makes one request, and passes its reply on.
func (p *poller) exchange(ctx context.Context, held membership, conn connection) error {
	offer := p.to.Offer(ctx)
	asked := time.Now()
	p.list.dropIfExpired(asked)
	request := protocol.PeersRequest{
		Since:        p.list.cursor,
		Offer:        offer,
		LeaseVersion: leaseVersion(held.enrolment.Lease),
	}

	reply, err := p.ask(ctx, held, conn, request)
	if err == nil || fault.Has(err, protocol.Outdated) {
		// A new lease should come from this hub too: it is the one that must find the lease current.
		p.client.ranking.prefer(conn.InUse().Address)
	}
	if fault.Has(err, protocol.NoQuorum) && p.list.workers != nil {
		p.list.confirm(asked) // Nobody is removed without a quorum, so the list holds.
		_ = p.publish(false)  // The refusal ends this connection in any case.
	}
	if err != nil {
		return err
	}

	hub := p.hubAt(held, conn)
	isStale := slices.Contains(reply.StaleHubs, hub)
	changed := p.list.merge(reply, isStale)
	p.list.confirm(asked)
	if err := p.publish(changed); err != nil {
		return err
	}
	return p.rank(hub, reply.StaleHubs)
}

func (p *poller) publish(changed bool) error {
	err := p.to.Workers(p.list.update(changed))
	if err != nil {
		// The old cursor would tell the hub that the workers who left are forgotten here.
		p.list.cursor = protocol.Cursor{}
	}
	return err
}

// rank passes on the stale hubs that a hub has named. It returns errReconnect if a better hub is to be asked.
func (p *poller) rank(hub netip.Addr, stale []netip.Addr) error {
	if !slices.Contains(stale, hub) {
		p.staleHub = netip.Addr{}
		p.client.ranking.SetStale(stale)
		return nil
	}

	p.staleHub = hub
	p.client.ranking.markStale(hub)
	if p.client.ranking.leave(hub, time.Now()) {
		return errReconnect
	}
	return nil
}

// ask waits for the reply to one request, unless a reason to reconnect comes first.
func (p *poller) ask(ctx context.Context, held membership, conn connection, request protocol.PeersRequest) (
	protocol.PeersReply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var watch errgroup.Group
	watch.Go(func() error {
		defer cancel()
		return p.watch(ctx, held, conn)
	})
	reply, err := conn.Peers(ctx, request)
	cancel()

	if reconnect := watch.Wait(); reconnect != nil {
		return protocol.PeersReply{}, reconnect
	}
	return reply, err
}

// watch returns errReconnect once the lease is replaced, or the hub is silent or stale while another is worth asking.
// It returns nil if ctx ends first.
func (p *poller) watch(ctx context.Context, held membership, conn connection) error {
	for {
		select {
		case <-held.replaced:
			return errReconnect
		case <-ctx.Done():
			if isClosed(held.replaced) { // A refusal of the old lease must not be taken for one of the new.
				return errReconnect
			}
			return nil
		case <-p.ticked:
			hub := p.hubAt(held, conn)
			unfit := hub.IsValid() && (hub == p.staleHub || p.client.ranking.isSilent(hub))
			if unfit && p.client.ranking.leave(hub, time.Now()) {
				return errReconnect
			}
		}
	}
}

func (p *poller) hubAt(held membership, conn connection) netip.Addr {
	return hubAt(p.client.readLink, held.node.Interface, held.enrolment.Lease.AllHubs(), conn.InUse())
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
