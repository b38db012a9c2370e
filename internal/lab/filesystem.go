package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// filesystem is the part of a Host that reads and writes its files, and causes faults of its disk.
type filesystem struct {
	*system
}

// Write makes a file that only root can read, and its folders.
func (f filesystem) Write(path, content string) {
	f.t.Helper()
	f.Do(func() error { return writeFile(path, content, 0o600) })
}

func writeFile(path, content string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), mode)
}

// Read returns a file's content, or "" if there is no such file.
func (f filesystem) Read(path string) string {
	f.t.Helper()
	var data []byte
	err := f.try(func() error {
		var err error
		data, err = os.ReadFile(path)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	require.NoError(f.t, err)
	return string(data)
}

// FileState changes when a file is written, is replaced, or gets other permissions.
type FileState struct {
	Inode    uint64
	Modified int64
	Mode     fs.FileMode
}

// Files returns the state of every file and link under these folders. A folder that does not exist has none.
func (f filesystem) Files(dirs ...string) map[string]FileState {
	f.t.Helper()
	files := map[string]FileState{}
	for _, dir := range dirs {
		f.Do(func() error { return addFileStates(files, dir) })
	}
	return files
}

// addFileStates passes over what cannot be read, since a program on the host may remove files meanwhile.
func addFileStates(files map[string]FileState, dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		var stat unix.Stat_t
		if err := unix.Lstat(path, &stat); err != nil {
			return nil
		}
		files[path] = FileState{Inode: stat.Ino, Modified: stat.Mtim.Nano(), Mode: fs.FileMode(stat.Mode).Perm()}
		return nil
	})
}

// SmallDisk mounts a file system of 1 MiB at dir. fill takes all of its space, until free is called.
func (f filesystem) SmallDisk(dir string) (fill, free func()) {
	f.Do(func() error { return os.MkdirAll(dir, 0o700) })
	f.Do(func() error { return unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m") })

	filler := dir + "/filler"
	fill = func() {
		err := f.try(func() error { return os.WriteFile(filler, make([]byte, 2<<20), 0o600) })
		require.ErrorIs(f.t, err, unix.ENOSPC)
	}
	free = func() {
		f.Do(func() error { return os.Remove(filler) })
	}
	return fill, free
}

// Remount makes the file system at dir read-only, or writable again.
func (f filesystem) Remount(dir string, readOnly bool) {
	flags := uintptr(unix.MS_REMOUNT)
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	err := f.try(func() error { return unix.Mount("", dir, "", flags, "") })
	require.NoError(f.t, err, "remount %s", dir)
}
