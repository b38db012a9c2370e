package store

import (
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

// Replace puts a database with these records in place of any at path, whole or not at all. Nothing may have that open.
func Replace(path string, records registry.Records) error {
	temp := path + ".new"
	if err := disk.Remove(temp); err != nil {
		return err
	}
	db, err := bolt.Open(temp, 0o600, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(create), fill(db, records), db.Close()); err != nil {
		return cannotWrite(err)
	}
	return disk.Rename(temp, path)
}

func fill(db *bolt.DB, records registry.Records) error {
	for _, t := range tables(&records) {
		t.unsave()
	}
	tx, err := db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.
	_, err = write(tx, registry.Records{}, records)
	return err
}

// ErrBusy means that another process has had the database open for as long as one call waits.
var ErrBusy = fault.New("another wgjoin has the hub's database open", "see: systemctl status wgjoin-hub")

// Open reads everything, so that damage shows now and is never taken for an empty pool.
func Open(path string) (*Bolt, error) { return open(path, false) }

// OpenToRead is Open for a caller that changes nothing. Any number of those can have the file open at once.
func OpenToRead(path string) (*Bolt, error) { return open(path, true) }

func open(path string, readOnly bool) (_ *Bolt, err error) {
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
	b.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, ReadOnly: readOnly})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrBusy
	case errors.Is(err, unix.EROFS), errors.Is(err, fs.ErrPermission):
		return nil, cannotWrite(err)
	case err != nil:
		return nil, damaged(err.Error())
	}
	return b, b.db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged("it is cut short")
		}
		if found := formatOf(tx); found > sharedFormat {
			return disk.TooNew(path, found, sharedFormat)
		}
		records, err := read(tx)
		if err != nil {
			return damaged(err.Error())
		}
		b.latest.Store(&revision{records, records, make(chan struct{})})
		return nil
	})
}
