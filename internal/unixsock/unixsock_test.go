package unixsock

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

func TestAPrivateSocketWorksAtAPathBeyondTheKernelsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("long", 40), "admin.sock")
	listener, err := Listen(path)
	require.NoError(t, err)
	defer listener.Close()
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.ModeSocket|0o600, info.Mode())

	client, err := Dial(t.Context(), path)
	require.NoError(t, err)
	_, err = io.WriteString(client, "hello")
	require.NoError(t, err)
	require.NoError(t, client.Close())

	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	received, err := io.ReadAll(server)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(received))
}

func TestASocketThatWasLeftBehindRefusesAndIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run", "admin.sock")
	_, err := Dial(t.Context(), path)
	require.ErrorIs(t, err, fs.ErrNotExist)

	old, err := Listen(path)
	require.NoError(t, err)
	require.NoError(t, old.Close())
	_, err = Dial(t.Context(), path)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	listener, err := Listen(path)
	require.NoError(t, err)
	defer listener.Close()
	client, err := Dial(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, client.Close())
}
