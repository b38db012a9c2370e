package disk

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
)

type node struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
}

func TestAVersionedFileIsAbsentWholeOrAnError(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "node.json")
	_, found, err := ReadVersioned[node](path, 2, "remove it")
	require.NoError(t, err)
	assert.False(t, found)

	require.NoError(t, os.WriteFile(path, []byte(`{"version": 1, "name": "n1", "unknown": true}`), 0o600))
	value, found, err := ReadVersioned[node](path, 2, "remove it")
	require.NoError(t, err)
	assert.True(t, found)
	assert.Equal(t, node{Version: 1, Name: "n1"}, value)

	_, _, err = ReadVersioned[node](dir, 2, "remove it")
	require.Error(t, err, "a failed read is not an absent file")
}

func TestADamagedFileIsToldFromOneOfALaterRelease(t *testing.T) {
	const damaged = "node.json is damaged\n  remove it"
	for text, want := range map[string]string{
		``:                            damaged,
		`{"version": 1, "name": "n1"`: damaged,
		`{"name": "n1"}`:              damaged,
		`{"version": "1"}`:            damaged,
		`{"version": 2, "name": 7}`:   damaged,
		`{"version": 3, "name": 7}`:   "node.json has format 3, and this wgjoin reads up to 2\n  upgrade wgjoin",
	} {
		value, err := DecodeVersioned[node]("node.json", []byte(text), 2, "remove it")
		require.EqualError(t, err, want, text)
		assert.True(t, fault.Lasts(err))
		assert.Zero(t, value)
	}
}
