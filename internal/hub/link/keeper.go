package link

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// Hubs tells which other hubs need a peer.
type Hubs interface {
	Roster() []registry.Hub
	// Changed returns a channel that is closed when the roster may have changed.
	Changed() <-chan struct{}
}

// Options are what a Keeper works with.
type Options struct {
	Link    Link
	Machine Machine
	Pacer   *Pacer
	Store   store.Store
	Hubs    Hubs
	Log     *slog.Logger
}

// Keeper is the handle of the goroutine that writes the link, its peers and the firewall. It is safe for concurrent
// use.
type Keeper struct {
	options Options
	// opened are the records as the Keeper was made, which are the last that the link may have been given.
	opened   registry.Records
	requests chan request
	ready    chan struct{}
	stopped  chan struct{}
	repaired broadcast.Signal

	mu     sync.Mutex
	status status
}

// status is what the writer tells everybody else.
type status struct {
	// up says that the link was as it should be at the last repair.
	up bool
	// firewall is why the last repair could not close the ports, or nil.
	firewall error
	// noNFTables says that the kernel has none, so that the ports stay open with no failure.
	noNFTables bool
	// applied is one more than the last revision of the records that the peers match, or 0 before the first sync.
	applied uint64
}

// request asks the writer to apply the latest records. Either key may be empty.
type request struct {
	// remove is the key of a peer to take off the link first.
	remove string
	// rewrite is the key of a peer to write even if its record is as it was.
	rewrite string
	done    chan error
}

// NewKeeper changes nothing yet.
func NewKeeper(options Options) *Keeper {
	return &Keeper{
		options:  options,
		opened:   options.Store.Snapshot(),
		requests: make(chan request),
		ready:    make(chan struct{}),
		stopped:  make(chan struct{}),
	}
}

// Run keeps the link in order until ctx ends. It fails if it cannot close the ports or make the link at its start. An
// adopted link is waited for.
func (k *Keeper) Run(ctx context.Context) error {
	defer close(k.stopped)
	return newWriter(k).run(ctx)
}

// Ready returns a channel that is closed once the link first has every peer.
func (k *Keeper) Ready() <-chan struct{} { return k.ready }

// Repaired returns a channel that is closed after the next repair of the link, whether or not that succeeds.
func (k *Keeper) Repaired() <-chan struct{} { return k.repaired.Next() }

// Up reports whether the link was as it should be when it was last looked at.
func (k *Keeper) Up() bool { return k.currentStatus().up }

// CheckFirewall fails while the ports of k3s may be open, because the firewall cannot be written.
func (k *Keeper) CheckFirewall() error { return k.currentStatus().firewall }

// LacksNFTables reports whether the ports stay open because the kernel has no nftables.
func (k *Keeper) LacksNFTables() bool { return k.currentStatus().noNFTables }

func (k *Keeper) currentStatus() status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.status
}

func (k *Keeper) changeStatus(change func(*status)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change(&k.status)
}

// Await returns once the peers match the revision that the records have now, or a later one.
func (k *Keeper) Await(ctx context.Context) error {
	if k.currentStatus().applied > k.options.Store.Snapshot().Revision {
		return nil
	}
	return k.ask(ctx, request{})
}

// Rewrite is Await, and also writes one peer whether or not its record has changed. So a worker that asks again has its
// peer even if somebody has just flushed the link.
func (k *Keeper) Rewrite(ctx context.Context, publicKey string) error {
	return k.ask(ctx, request{rewrite: publicKey})
}

// Recreate is Rewrite, but removes the peer first, so that WireGuard forgets the dates of its handshakes.
func (k *Keeper) Recreate(ctx context.Context, publicKey string) error {
	return k.ask(ctx, request{remove: publicKey, rewrite: publicKey})
}

// Cut removes a peer whose record is about to go. If the hub were killed just after the record had gone, a peer that
// was still on an adopted link would pass for the operator's.
func (k *Keeper) Cut(ctx context.Context, publicKey string) error {
	return k.ask(ctx, request{remove: publicKey})
}

var errStopped = errors.New("the hub is stopping")

func (k *Keeper) ask(ctx context.Context, r request) error {
	r.done = make(chan error, 1)
	select {
	case k.requests <- r:
	case <-k.stopped:
		return linkDown(errStopped)
	case <-ctx.Done():
		return linkDown(ctx.Err())
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return linkDown(ctx.Err())
	}
}
