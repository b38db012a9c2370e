// Package store keeps the hub's records.
package store

import (
	"context"
	"errors"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// ErrConflict means that the records have changed since they were read.
var ErrConflict = errors.New("the hub's records have changed meanwhile")

// Durability says what a crash may do to a change.
type Durability bool

const (
	// Durable changes are saved before anybody can see them, and so are all changes before them.
	Durable Durability = true
	// Deferred changes are saved with the next durable one. They are for what the hub can learn again.
	Deferred Durability = false
)

// Store holds one registry.Records. Reading never waits for a write.
type Store interface {
	// Snapshot returns the latest records.
	Snapshot() registry.Records
	// CompareAndSwap makes next the latest. It fails with ErrConflict unless next was made from the latest.
	CompareAndSwap(ctx context.Context, next registry.Records, durability Durability) error
	// Watch returns a channel that is closed once the latest records are newer than this revision.
	Watch(revision uint64) <-chan struct{}
	// Behind returns why the latest records may not be the cluster's, or nil. No change is saved meanwhile.
	Behind() error
}

// Rule makes new records from old ones. It may be called more than once.
type Rule func(registry.Records) (registry.Records, error)

// Update applies a rule to the latest records, and again for as long as others get in between. It returns the result.
func Update(ctx context.Context, s Store, durability Durability, rule Rule) (registry.Records, error) {
	for {
		next, err := rule(s.Snapshot())
		if err == nil {
			err = s.CompareAndSwap(ctx, next, durability)
		}
		if !errors.Is(err, ErrConflict) {
			return next, err
		}
		select {
		case <-s.Watch(next.Revision):
		case <-ctx.Done():
			return next, ctx.Err()
		}
	}
}

// Amend is Update for one lease. It writes nothing if the lease stays as it is, or is gone or leaving.
func Amend(ctx context.Context, s Store, durability Durability, key protocol.Fingerprint,
	change func(*registry.Lease)) (registry.Lease, error) {
	if l, found := s.Snapshot().Leases.Get(key); !found || l.With(change) == l {
		return l, nil
	}
	records, err := Update(ctx, s, durability, func(r registry.Records) (registry.Records, error) {
		return r.Amend(key, change), nil
	})
	l, _ := records.Leases.Get(key)
	return l, err
}

// Flush saves the deferred changes.
func Flush(ctx context.Context, s Store) error {
	_, err := Update(ctx, s, Durable, func(r registry.Records) (registry.Records, error) { return r, nil })
	return err
}
