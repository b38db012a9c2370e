// Package disk changes files so that a crash or power loss leaves either the old content or the new.
package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Holds reports whether path has exactly this content and mode.
func Holds(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm() != mode || info.Size() != int64(len(data)) {
		return false
	}
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, data)
}

// Exists reports whether anything, even a dangling link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Write gives path this content and mode, and touches nothing if it has them already.
func Write(path string, data []byte, mode fs.FileMode) error {
	if Holds(path, data, mode) {
		return nil
	}
	return Fill(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Fill replaces path with what fill writes, unless fill fails. It makes missing folders.
//
// The temporary name is fixed, so that a killed run leaves no growing pile
// behind. Callers hold the lock that covers path.
func Fill(path string, mode fs.FileMode, fill func(io.Writer) error) (err error) {
	defer func() { err = explain(path, err) }()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp := tempName(path)
	_ = os.Remove(temp) // O_EXCL below reports whatever this could not clear.
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	defer file.Close()
	if err := fill(file); err != nil {
		return err
	}
	if err := errors.Join(file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return Rename(temp, path)
}

// Rename gives a file another name in its folder, so that a loss of power cannot undo it.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// Copy replaces the file to with a copy of from.
func Copy(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return Fill(to, mode, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}

// WriteJSON writes value to a file that only root can read.
func WriteJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'), 0o600)
}

// Remove deletes files in order, and what a killed write of them left. A missing file is no error.
func Remove(paths ...string) error {
	for _, path := range paths {
		_ = os.Remove(tempName(path))
		if !Exists(path) { // A read-only disk refuses to remove even a missing file.
			continue
		}
		err := os.Remove(path)
		if err == nil {
			err = syncDir(filepath.Dir(path))
		}
		if err != nil {
			return explain(path, err)
		}
	}
	return nil
}

func tempName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".wgjoin-tmp")
}

func syncDir(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

// explain adds a remedy to the error of a disk that is full or read-only.
func explain(path string, err error) error {
	var why, fix string
	switch {
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		why, fix = "its disk is full", "free some space there; see: df -h "+filepath.Dir(path)
	case errors.Is(err, unix.EROFS):
		why, fix = "its disk is read-only", "mount it writable; if it was, see why that changed in: dmesg"
	default:
		return err
	}
	return &fault.Error{What: "cannot write " + path, Why: why, Fix: fix}
}
