package store

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Bolt is a Store in a bbolt file, which one process at a time can open. The records are also in memory.
type Bolt struct {
	db     *bolt.DB
	latest atomic.Pointer[revision]
	// claimed is the revision that the last writer began. It runs ahead of latest while that one is at work.
	claimed atomic.Uint64
}

type revision struct {
	records registry.Records
	// saved is the records as the file has them.
	saved    registry.Records
	outdated chan struct{}
}

// Snapshot implements Store.
func (b *Bolt) Snapshot() registry.Records { return b.latest.Load().records }

// Watch implements Store.
func (b *Bolt) Watch(since uint64) <-chan struct{} {
	if latest := b.latest.Load(); latest.records.Revision == since {
		return latest.outdated
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// Behind implements Store. Nobody else changes a Bolt.
func (*Bolt) Behind() error { return nil }

// CompareAndSwap implements Store.
func (b *Bolt) CompareAndSwap(_ context.Context, next registry.Records, durability Durability) error {
	tx, err := b.db.Begin(true) // Writers queue here, so few of them decide on records that are about to change.
	if err != nil {
		return cannotWrite(err)
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	if !b.claimed.CompareAndSwap(next.Revision, next.Revision+1) {
		return ErrConflict
	}
	last := b.latest.Load()
	result := &revision{records: next, saved: last.saved, outdated: make(chan struct{})}
	if durability == Durable {
		result.records, err = write(tx, last.saved, next)
		if err == nil {
			result.saved = result.records
		} else {
			result.records, err = last.records, cannotWrite(err)
		}
	}
	result.records.Revision++
	b.latest.Store(result)
	close(last.outdated)
	return err
}

func cannotWrite(err error) error {
	const what = "the hub cannot write its database"
	return &fault.Error{Code: protocol.Unavailable, What: what, Why: err.Error(), Fix: "check the hub's disk"}
}

// Copy returns the content of the file, with every change in it.
func (b *Bolt) Copy(ctx context.Context) ([]byte, error) {
	var data bytes.Buffer
	err := errors.Join(Flush(ctx, b), b.db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(&data)
		return err
	}))
	return data.Bytes(), err
}

// Close saves the deferred changes.
func (b *Bolt) Close() error {
	if b.db.IsReadOnly() {
		return b.db.Close()
	}
	return errors.Join(Flush(context.Background(), b), b.db.Close())
}
