package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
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
		if result.records, err = write(tx, last.saved, next); err == nil {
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
func (b *Bolt) Close() error { return errors.Join(Flush(context.Background(), b), b.db.Close()) }

// Create makes an empty database, whole or not at all.
func Create(path string) error {
	temp := path + ".new"
	if err := disk.Remove(temp); err != nil {
		return err
	}
	db, err := bolt.Open(temp, 0o600, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(create), db.Close()); err != nil {
		return cannotWrite(err)
	}
	return os.Rename(temp, path)
}

// Open reads everything, so that damage shows now and is never taken for an empty pool.
func Open(path string) (_ *Bolt, err error) {
	damaged := func(why string) error {
		failure := disk.Damaged("the hub's database "+path, config.RestoreFix)
		failure.Why = why
		return failure
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 { // bbolt would make a new one.
		return nil, damaged("it is missing or empty")
	}
	b := &Bolt{}
	// bbolt panics on a bad page, and faults on one past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Sprint(cause))
		}
		if err != nil && b.db != nil {
			_ = b.db.Close()
		}
	}()
	b.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: 5 * time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fault.New("another wgjoin has "+path+" open", "see: systemctl status wgjoin-hub")
	} else if err != nil {
		return nil, damaged(err.Error())
	}
	return b, b.db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged("it is cut short")
		}
		if found := formatOf(tx); found > format {
			return disk.TooNew(path, found, format)
		}
		records, err := read(tx)
		if err != nil {
			return damaged(err.Error())
		}
		b.latest.Store(&revision{records, records, make(chan struct{})})
		return nil
	})
}
