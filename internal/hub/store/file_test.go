package store

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// withFileLimit calls work while no file of this process can grow beyond size, which fails writes as a full disk does.
func withFileLimit(t *testing.T, size int, work func()) {
	var usual unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(size), Max: usual.Max}))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)) }()
	work()
}

func TestAReplacementOnAFullDiskFailsAndLeavesTheOldDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hub.db")
	old, _ := allow("old")(registry.Records{})
	require.NoError(t, Replace(path, old))
	restored := registry.Records{Cursor: netip.MustParseAddr("10.207.0.9")}

	// bbolt begins a file with four pages, so the first limit fails its creation, and the second the first transaction.
	for _, pages := range []int{1, 4} {
		var err error
		withFileLimit(t, pages*os.Getpagesize(), func() { err = Replace(path, restored) })
		require.Error(t, err)
		assert.NoFileExists(t, path+".new")
	}
	assert.True(t, mustOpen(t, path).Snapshot().Roles.Has("old"))
}
