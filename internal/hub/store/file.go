package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// Create makes an empty database, whole or not at all.
func Create(path string) error { return Replace(path, registry.Records{}) }

// Replace puts a database with these records in place of any at path, whole or not at all. Nothing may have the old
// database open.
func Replace(path string, records registry.Records) error {
	temp := path + ".new"
	if err := disk.Remove(temp); err != nil {
		return err
	}
	if err := writeNew(temp, records); err != nil {
		_ = disk.Remove(temp) // If it stays, the next call removes it.
		return cannotWrite(err)
	}
	return disk.Rename(temp, path)
}

func writeNew(path string, records registry.Records) error {
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if err := createBuckets(tx); err != nil {
			return err
		}
		_, err := write(tx, registry.Records{}, records)
		return err
	})
	return errors.Join(err, db.Close())
}

// BusyLimit is how long WhenFree waits for the database.
const BusyLimit = time.Minute

// ErrBusy means that another process has had the database open for as long as one call waits.
var ErrBusy = fault.New("another wgjoin has the hub's database open", "see: systemctl status wgjoin-hub")

// WhenFree calls use again for as long as another process has the database open. It needs no pause, since each attempt
// to open the database waits a second itself.
func WhenFree(ctx context.Context, use func() error) error {
	began := time.Now()
	for {
		err := use()
		if !errors.Is(err, ErrBusy) || ctx.Err() != nil || time.Since(began) >= BusyLimit {
			return err
		}
	}
}

// Open reads everything, so that damage shows now and is never taken for an empty pool.
func Open(path string) (*Bolt, error) { return open(path, false) }

// OpenToRead is Open for a caller that changes nothing. Any number of such callers can have the file open at once.
func OpenToRead(path string) (*Bolt, error) { return open(path, true) }

func open(path string, readOnly bool) (_ *Bolt, err error) {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 { // bbolt would make a new database.
		return nil, damaged(path, errors.New("it is missing or empty"))
	}

	// bbolt panics on a bad page, and faults on a page past the end of the file.
	var db *bolt.DB
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, fmt.Errorf("%v", cause))
		}
		if err != nil && db != nil {
			_ = db.Close()
		}
	}()

	db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, ReadOnly: readOnly})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrBusy
	case errors.Is(err, unix.EROFS), errors.Is(err, fs.ErrPermission):
		return nil, cannotWrite(err)
	case err != nil:
		return nil, damaged(path, err)
	}
	records, err := load(db, info.Size())
	if err != nil {
		return nil, err
	}
	b := &Bolt{}
	b.db.Store(db)
	b.latest.Store(&revision{records: records, saved: records, outdated: make(chan struct{})})
	return b, nil
}

func load(db *bolt.DB, fileSize int64) (registry.Records, error) {
	tx, err := db.Begin(false)
	if err != nil {
		return registry.Records{}, err
	}
	defer func() { _ = tx.Rollback() }() // A read has nothing to undo.
	if tx.Size() > fileSize {
		return registry.Records{}, damaged(db.Path(), errors.New("it is cut short"))
	}
	format, err := formatOf(tx)
	if err != nil {
		return registry.Records{}, damaged(db.Path(), err)
	}
	if format > sharedFormat {
		return registry.Records{}, disk.TooNew(db.Path(), format, sharedFormat)
	}
	records, err := read(tx)
	if err != nil {
		return registry.Records{}, damaged(db.Path(), err)
	}
	return records, nil
}

func damaged(path string, cause error) error {
	return disk.Damaged("the hub's database "+path, config.RestoreFix).Because(cause)
}
