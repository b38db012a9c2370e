package setup

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestAJournalOfFormat1OpensWhole(t *testing.T) {
	const path = "../../../testdata/format-1" + repairDir + "/vps.json"
	saved, _, err := disk.ReadVersioned[journal](path, repairVersion, "")
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, path), saved)
}

func TestAnArchiveOfFormat2OpensWhole(t *testing.T) {
	const dir = "../../../testdata/format-2/"
	file, root := bytes.NewReader(sample.Read(t, dir+"server-backup.tar.zst")), host.Root(t.TempDir())
	head, err := archive.Check(file, backup.MaxSize)
	require.NoError(t, err)
	backup, saved, err := readBackup(file, "backup")
	require.NoError(t, err)
	sample.AssertWhole(t, head, backup)
	again, err := saved.Marshal()
	require.NoError(t, err)
	assert.Equal(t, backup.Settings, string(again))

	data := backup.K3s.Paths[0]
	require.NoError(t, archive.Unpack(t.Context(), file, map[string]string{data: root.At(data)}))
	require.NoError(t, backup.CheckCluster(root, saved))
	_, err = backup.Unpack(t.Context(), root)
	require.NoError(t, err)
	db, err := store.OpenToRead(root.At(host.HubState + "/hub.db"))
	require.NoError(t, err)
	defer db.Close()
	r := db.Snapshot()
	sample.AssertWhole(t, sample.Read(t, dir+"records.json"), map[string]any{
		"leases": maps.Collect(r.Leases.All()), "peers": maps.Collect(r.Peers.All()),
		"marks": maps.Collect(r.Marks.All()), "history": r.History,
	})
}
