package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

func packed(t testing.TB) []byte {
	root := host.Root(t.TempDir())
	require.NoError(t, disk.Write(root.At("/data/db/state.db"), bytes.Repeat([]byte("row"), 999), 0o640))
	require.NoError(t, disk.Write(root.At("/data-2/other"), nil, 0o600))
	require.NoError(t, os.Symlink("/data/db/state.db", root.At("/data/link")))
	var out bytes.Buffer
	require.NoError(t, Write(t.Context(), &out, []byte("head"), root, []string{"/data", "/data-2/other"}))
	return out.Bytes()
}

func TestAnArchiveGivesBackItsFilesWithTheirModes(t *testing.T) {
	file := bytes.NewReader(packed(t))
	dir := t.TempDir()
	head, err := Check(file, 4)
	require.NoError(t, err)
	assert.Equal(t, "head", string(head))
	_, err = Check(file, 3)
	require.Error(t, err)

	require.NoError(t, Unpack(t.Context(), file, map[string]string{"/data": dir + "/new"}))
	assert.True(t, disk.Holds(dir+"/new/db/state.db", bytes.Repeat([]byte("row"), 999), 0o640))
	target, _ := os.Readlink(dir + "/new/link")
	assert.Equal(t, "/data/db/state.db", target)
	all, _ := os.ReadDir(dir)
	assert.Len(t, all, 1)
}

// Some changes do no harm, as when they make zstd copy its zeros from another place.
func TestAnArchiveThatIsCutOrWhoseContentHasChangedIsRefused(t *testing.T) {
	whole := packed(t)
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	content, err := decoder.DecodeAll(whole, nil)
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(1, len(whole)-1).Draw(t, "at")
		_, err := Check(bytes.NewReader(whole[:at]), 100)
		require.Error(t, err)

		changed := slices.Clone(whole)
		changed[at] = ^changed[at]
		if _, err := Check(bytes.NewReader(changed), 100); err == nil {
			got, _ := decoder.DecodeAll(changed, nil)
			require.Equal(t, content, got)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add(sample.Tar(map[string]string{"data": "x"}))
	f.Add(sample.Tar(map[string]string{"data/../../out": "x", "data/../beside": "x"}))
	f.Fuzz(func(t *testing.T, content []byte) {
		file := bytes.NewReader(sample.Zstd(content))
		dir := t.TempDir()
		_, _ = Check(file, 100)
		_ = Unpack(t.Context(), file, map[string]string{"/data": dir + "/in/place"})
		outside, _ := filepath.Glob(dir + "/*")
		assert.Subset(t, []string{dir + "/in"}, outside)
	})
}
