// Package store keeps the hub's records: in a bbolt file for a single hub, and in the Kubernetes API for several.
package store

import (
	"context"
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// ErrConflict means that the records have changed since they were read.
var ErrConflict = errors.New("the hub's records have changed meanwhile")

// Durability says what a crash may do to a change.
type Durability int

const (
	// Durable changes are saved before anybody can see them, and so are all changes before them.
	Durable Durability = iota
	// Deferred changes may wait for the next durable one. They are for what the hub can learn again. A store that
	// several hubs share saves them at once all the same, so each can cost a round trip.
	Deferred
)

// Store holds one registry.Records. Reading never waits for a write.
type Store interface {
	// Snapshot returns the latest records.
	Snapshot() registry.Records
	// CompareAndSwap makes next the latest. It fails with ErrConflict unless next was made from the latest.
	CompareAndSwap(ctx context.Context, next registry.Records, durability Durability) error
	// Watch returns a channel that is closed once the latest records are newer than this revision. The revision also
	// moves on when the store turns stale or current.
	Watch(revision uint64) <-chan struct{}
	// Stale returns why the latest records may not be the cluster's, or nil. No change is saved meanwhile.
	Stale() error
	// Follow takes in the changes that other hubs make, until ctx ends.
	Follow(ctx context.Context)
}

// Rule makes new records from old ones. It may be called more than once.
type Rule func(registry.Records) (registry.Records, error)

// Update applies a rule to the latest records, and again for as long as others get in between. It returns the result.
func Update(ctx context.Context, s Store, durability Durability, rule Rule) (registry.Records, error) {
	for {
		next, err := rule(s.Snapshot())
		if err != nil {
			return registry.Records{}, err
		}
		err = s.CompareAndSwap(ctx, next, durability)
		if err == nil {
			return next, nil
		}
		if !errors.Is(err, ErrConflict) {
			return registry.Records{}, err
		}
		select {
		case <-s.Watch(next.Revision):
		case <-ctx.Done():
			return registry.Records{}, ctx.Err()
		}
	}
}

// Amendment changes a lease, but not its name, address or keys. It may be called more than once.
type Amendment func(*registry.Lease)

// Amend is Update for one lease. It writes nothing if the lease stays as it is, or is gone or leaving. For a lease that
// is gone, it returns the zero Lease.
func Amend(ctx context.Context, s Store, durability Durability, key protocol.Fingerprint, change Amendment) (
	registry.Lease, error) {
	if lease, found := s.Snapshot().Leases.Get(key); !found || lease.With(change) == lease {
		return lease, nil
	}
	records, err := Update(ctx, s, durability, func(r registry.Records) (registry.Records, error) {
		return r.Amend(key, change), nil
	})
	if err != nil {
		return registry.Lease{}, err
	}
	lease, _ := records.Leases.Get(key)
	return lease, nil
}

// batchSize bounds one change of AmendAll, for whose end any other writer of the same leases has to wait.
const batchSize = 64

// AmendAll makes deferred changes to many leases, in a few updates whose writes run side by side. After a failure, some
// of the changes may have been made.
func AmendAll(ctx context.Context, s Store, changes map[protocol.Fingerprint]Amendment) error {
	var due []protocol.Fingerprint
	leases := s.Snapshot().Leases
	for key, change := range changes {
		if lease, found := leases.Get(key); found && lease.With(change) != lease {
			due = append(due, key)
		}
	}
	for batch := range slices.Chunk(due, batchSize) {
		_, err := Update(ctx, s, Deferred, func(r registry.Records) (registry.Records, error) {
			for _, key := range batch {
				r = r.Amend(key, changes[key])
			}
			return r, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Flush saves the deferred changes.
func Flush(ctx context.Context, s Store) error {
	_, err := Update(ctx, s, Durable, func(r registry.Records) (registry.Records, error) { return r, nil })
	return err
}

// Changed returns a channel that is closed at the store's next change.
func Changed(s Store) <-chan struct{} { return s.Watch(s.Snapshot().Revision) }

// AwaitCurrent returns nil once the store is not stale. If ctx ends first, it returns why the store is stale.
func AwaitCurrent(ctx context.Context, s Store) error {
	for {
		changed := Changed(s)
		err := s.Stale()
		if err == nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return err
		}
	}
}
