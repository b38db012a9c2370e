package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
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

// repack packs /data, and returns the place at which it has unpacked that again.
func repack(t *testing.T, root host.Root) (string, error) {
	var out bytes.Buffer
	if err := Write(t.Context(), &out, []byte("head"), root, []string{"/data"}); err != nil {
		return "", err
	}
	place := t.TempDir() + "/new"
	return place, Unpack(t.Context(), bytes.NewReader(out.Bytes()), map[string]string{"/data": place})
}

func TestAFileComesBackWithItsTimeItsOwnerAndAModeThatTheUmaskWouldNarrow(t *testing.T) {
	root := host.Root(t.TempDir())
	path := root.At("/data/tls/server-ca.crt")
	written := time.Date(2025, 3, 4, 5, 6, 7, 0, time.UTC)
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	require.NoError(t, disk.Write(path, nil, 0o666))
	require.NoError(t, os.Chtimes(path, written, written))
	require.NoError(t, os.Chown(path, owner, -1))

	place, err := repack(t, root)
	require.NoError(t, err)
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(place+"/tls/server-ca.crt", &stat))
	assert.Equal(t, written.Unix(), stat.Mtim.Sec)
	assert.EqualValues(t, owner, stat.Uid)
	assert.EqualValues(t, 0o666, stat.Mode&0o777)
}

func TestWhatIsBehindALinkIsPackedUnlessTheArchiveHasItAnyway(t *testing.T) {
	root := host.Root(t.TempDir())
	require.NoError(t, disk.Write(root.At("/data/token"), []byte("token"), 0o600))
	require.NoError(t, disk.Write(root.At("/ssd/db/state.db"), []byte("rows"), 0o600))
	require.NoError(t, disk.Write(root.At("/ssd/token"), []byte("another token"), 0o600))
	require.NoError(t, disk.Write(root.At("/srv/k3s.yaml"), []byte("flags"), 0o600))
	for path, link := range map[string]string{
		"/data/db":          root.At("/ssd/db"),
		"/data/config.yaml": "../srv/k3s.yaml",
		"/data/agent-token": "token",
		"/data/masked.conf": os.DevNull,
		"/ssd/db/beside":    "../token",
	} {
		require.NoError(t, os.Symlink(link, root.At(path)))
	}

	place, err := repack(t, root)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(string(root)))
	for path, content := range map[string]string{
		"/db/state.db": "rows", "/config.yaml": "flags", "/agent-token": "token", "/db/beside": "another token",
	} {
		assert.Equal(t, content, string(sample.Read(t, place+path)), path)
	}
	for path, want := range map[string]string{"/agent-token": "token", "/masked.conf": os.DevNull} {
		link, err := os.Readlink(place + path)
		require.NoError(t, err)
		assert.Equal(t, want, link)
	}
}

func TestALinkThatCannotBeFollowedFailsTheBackupByName(t *testing.T) {
	for target, says := range map[string]string{"/mnt/unmounted": "cannot follow the link", "/": "that it is in"} {
		root := host.Root(t.TempDir())
		require.NoError(t, os.Mkdir(root.At("/data"), 0o700))
		require.NoError(t, os.Symlink(root.At(target), root.At("/data/db")))
		_, err := repack(t, root)
		require.ErrorContains(t, err, says)
		assert.ErrorContains(t, err, "/data/db")
	}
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
