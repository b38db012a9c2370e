package sample

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Read returns a fixture's content.
func Read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// AssertWhole checks that value, which was decoded from stored, encodes to the same JSON again.
func AssertWhole[T any](t testing.TB, stored []byte, value T) {
	t.Helper()
	again, err := json.Marshal(value)
	require.NoError(t, err)
	assert.JSONEq(t, string(stored), string(again))
}

// Unzip returns the content of a gzipped fixture.
func Unzip(t testing.TB, path string) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(Read(t, path)))
	require.NoError(t, err)
	data, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	return data
}
