package host

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/progress"
)

type files = map[string]string

func rootWith(t *testing.T, content files) Root {
	root := Root(t.TempDir())
	for path, text := range content {
		require.NoError(t, os.MkdirAll(filepath.Dir(root.At(path)), 0o755))
		require.NoError(t, os.WriteFile(root.At(path), []byte(text), 0o644))
		require.NoError(t, os.Chmod(root.At(path), 0o644)) // whatever the umask
	}
	return root
}

// recordTexts returns a Sink that appends the text of each event that has one.
func recordTexts(texts *[]string) progress.Sink {
	return func(event progress.Event) {
		if event.Text != "" {
			*texts = append(*texts, event.Text)
		}
	}
}

func TestARootConfinesOnlyFoldersThatNoLinkLeadsOutOf(t *testing.T) {
	root := rootWith(t, files{"/srv/data/file": ""})
	require.NoError(t, os.Symlink("srv/data", root.At("/inside")))
	require.NoError(t, os.Symlink(t.TempDir(), root.At("/outside")))
	require.NoError(t, os.Symlink("nowhere", root.At("/dangling")))

	for dir, want := range map[string]bool{
		"/":                true,
		"/srv/data":        true,
		"/missing/deeper":  true,
		"/inside/missing":  true,
		"/outside":         false,
		"/outside/missing": false,
		"/dangling":        false,
	} {
		assert.Equal(t, want, root.Confines(dir), dir)
	}
	assert.True(t, Root(root.At("/missing")).Confines("/etc"))

	require.NoError(t, root.CheckConfined("/inside/file", "/outside"), "removing the link itself is safe")
	require.ErrorContains(t, root.CheckConfined("/inside/file", "/outside/file"), "/outside leads out of "+string(root))
}
