package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
