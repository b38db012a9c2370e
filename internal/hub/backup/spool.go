package backup

import (
	"io"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
)

// NewSpool returns a file with no name in dir, which is gone once it is closed.
func NewSpool(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".wgjoin-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Spool copies a backup from a pipe, since a restore reads it more than once.
func Spool(pipe io.Reader) (*os.File, error) {
	dir := "/var/tmp" // /tmp may be in memory.
	if os.Getenv("TMPDIR") != "" || !disk.Exists(dir) {
		dir = os.TempDir()
	}
	spool, err := NewSpool(dir)
	if err != nil {
		return nil, err
	}
	if err := fillSpool(spool, pipe); err != nil {
		_ = spool.Close()
		return nil, err
	}
	return spool, nil
}

// fillSpool cuts what is no archive just past its limit.
func fillSpool(spool *os.File, pipe io.Reader) error {
	if _, err := io.Copy(spool, io.LimitReader(pipe, MaxSize+1)); err != nil {
		return err
	}
	if !archive.Is(spool) {
		return nil
	}
	_, err := io.Copy(spool, pipe)
	return err
}
