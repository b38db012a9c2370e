package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAFailedFillLeavesTheOldFileAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	require.NoError(t, Write(path, []byte("old"), 0o644))
	require.NoError(t, os.WriteFile(tempName(path), []byte("left by a crash"), 0o600))
	require.EqualError(t, Fill(path, 0o644, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		assert.True(t, Holds(tempName(path), []byte("half"), 0o600), "nobody else can read it meanwhile")
		return errors.New("disk full")
	}), "disk full")
	assert.True(t, Holds(path, []byte("old"), 0o644))
	assert.NoFileExists(t, tempName(path))
}

func TestWriteCorrectsAModeThatIsTooOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, Write(path, []byte("secret"), 0o644))
	require.NoError(t, Write(path, []byte("secret"), 0o600))
	assert.True(t, Holds(path, []byte("secret"), 0o600))
}

func TestALockHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	unlock, err := Lock(path)
	require.NoError(t, err)
	_, err = Lock(path)
	require.ErrorIs(t, err, ErrLocked)
	assert.True(t, Locked(path))
	unlock()
	assert.False(t, Locked(path))
}

func TestWriteLeavesAFileAloneThatIsAsItShouldBe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, Write(path, []byte("same"), 0o600))
	require.NoError(t, os.Link(path, path+".link"))

	require.NoError(t, Write(path, []byte("same"), 0o600))
	assert.True(t, SameFile(path, path+".link"))
	require.NoError(t, Write(path, []byte("diff"), 0o600))
	assert.False(t, SameFile(path, path+".link"))
	assert.True(t, Holds(path+".link", []byte("same"), 0o600), "a reader of the old file sees no change")
}

func TestACopyHasTheModeThatIsAskedFor(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, WriteJSON(dir+"/from", []int{1}))
	require.NoError(t, Copy(dir+"/from", dir+"/bin/to", 0o755))
	assert.True(t, Holds(dir+"/from", []byte("[\n  1\n]\n"), 0o600))
	assert.True(t, Holds(dir+"/bin/to", []byte("[\n  1\n]\n"), 0o755))
}

func TestAFullOrReadOnlyDiskIsNamedWithItsRemedy(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for errno, want := range map[error]string{
		unix.ENOSPC: "its disk is full\n  free some space there; see: df -h " + dir,
		unix.EDQUOT: "its disk is full\n  free some space there; see: df -h " + dir,
		unix.EROFS:  "its disk is read-only\n  mount it writable; if it was, see why that changed in: dmesg",
	} {
		fail := func(io.Writer) error { return &fs.PathError{Op: "write", Path: tempName(path), Err: errno} }
		err := Fill(path, 0o600, fail)
		require.EqualError(t, err, "cannot write "+path+"\n  "+want)
		require.ErrorIs(t, err, errno)

		nested := Fill(path+".outer", 0o600, func(io.Writer) error { return err })
		assert.Equal(t, err, nested, "the file that has failed is the one that is named")
	}
}

func TestRemoveTakesWhatAKilledWriteLeftAndPassesOverMissingFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o600))
	require.NoError(t, os.WriteFile(tempName(dir+"/unfinished"), nil, 0o600))
	require.NoError(t, os.Symlink("nowhere", dir+"/dangling"))

	require.NoError(t, Remove(dir+"/missing", dir+"/file/below", dir+"/file", dir+"/unfinished", dir+"/dangling"))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAFileThatCannotBeLookedAtDoesNotCountAsRemoved(t *testing.T) {
	loop := filepath.Join(t.TempDir(), "loop")
	require.NoError(t, os.Symlink("loop", loop))
	require.ErrorIs(t, Remove(loop+"/file"), unix.ELOOP)
}
