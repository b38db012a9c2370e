package store

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const format3 = "../../../testdata/format-3/"

func formatIn(t *testing.T, b *Bolt) int {
	var found int
	require.NoError(t, b.db.Load().View(func(tx *bolt.Tx) error {
		var err error
		found, err = formatOf(tx)
		return err
	}))
	return found
}

func TestRecordsOfFormat3OpenWholeFromTheDiskAndFromTheCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hub.db")
	require.NoError(t, os.WriteFile(path, sample.Unzip(t, format3+"hub.db.gz"), 0o600))
	b := mustOpen(t, path)
	saved := b.Snapshot()
	assertBucket(t, b, "hubs", saved.Hubs.All())
	assertBucket(t, b, "members", saved.Leases.All())
	assertBucket(t, b, "invites", saved.Invites.All())

	var objects map[string]kube.RecordSpec
	require.NoError(t, json.Unmarshal(sample.Read(t, format3+"hubrecords.json"), &objects))
	api := newMemory()
	for name, spec := range objects {
		_, err := api.Put(t.Context(), name, "", spec)
		require.NoError(t, err)
	}
	h := another(t, api)
	records := h.Snapshot()
	assert.JSONEq(t, content(t, saved), content(t, records))
	assert.Equal(t, maps.Collect(saved.Hubs.All()), maps.Collect(records.Hubs.All()))

	written, err := changedObjects(h.tables, registry.Records{}, records)
	require.NoError(t, err)
	for _, change := range written { // Under another name, a change would make a second object.
		assert.JSONEq(t, objects[change.is.name].Value, change.is.Value, change.is.name)
		delete(objects, change.is.name)
	}
	assert.Empty(t, objects)
}

func TestOnlyADatabaseThatIsSharedHasTheNewFormat(t *testing.T) {
	s, _ := openNew(t)
	mustUpdate(t, s, Durable, allow("a"))
	assert.Equal(t, 1, formatIn(t, s.(*Bolt)))
	mustUpdate(t, s, Durable, func(r registry.Records) (registry.Records, error) { return founding(r), nil })
	assert.Equal(t, 3, formatIn(t, s.(*Bolt)))
	path := filepath.Join(t.TempDir(), "hub.db")
	require.NoError(t, Replace(path, s.Snapshot().Alone()))
	assert.Equal(t, 1, formatIn(t, mustOpen(t, path)))
}
