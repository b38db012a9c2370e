package plan

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
)

// ErrBusy means that another command holds the lock, or has taken it since this command looked at the machine.
var ErrBusy = fault.New("another wgjoin is changing this machine", "wait for it to end, and run this again")

// lock keeps a plan from being made of what another command is changing.
//
// Bad input must leave nothing behind, not even the lock's file. So where the file does not exist yet, the plan is
// made without the lock. Every command creates the file before its first change, and none removes it, so whoever then
// gets to create the file knows that no other command has changed the machine meanwhile.
type lock struct {
	path   string
	unlock func()
}

func (l *lock) beforeDeciding() error {
	if l.path == "" || !disk.Exists(l.path) {
		return nil
	}
	return l.take()
}

func (l *lock) beforeChanging() error {
	if l.path == "" || l.unlock != nil {
		return nil
	}
	if err := createNew(l.path); errors.Is(err, fs.ErrExist) {
		return ErrBusy
	}
	// After any other failure, take fails in the same way, and its error has a remedy.
	return l.take()
}

func (l *lock) take() error {
	unlock, err := disk.Lock(l.path)
	if errors.Is(err, disk.ErrLocked) {
		return ErrBusy
	}
	if err != nil {
		return err
	}
	l.unlock = unlock
	return nil
}

func (l *lock) release() {
	if l.unlock != nil {
		l.unlock()
	}
}

// createNew makes an empty file, and fails with [fs.ErrExist] if there is one already.
func createNew(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
