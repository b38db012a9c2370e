package backup_test

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/state"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const format2 = "../../../testdata/format-2/"

func openFormat2(t *testing.T) backup.File {
	file, err := backup.Open(bytes.NewReader(sample.Read(t, format2+"server-backup.tar.zst")), "backup")
	require.NoError(t, err)
	return file
}

func TestAnArchiveOfFormat2OpensWhole(t *testing.T) {
	file := openFormat2(t)
	head, err := archive.Check(file.Archive, backup.MaxSize)
	require.NoError(t, err)
	sample.AssertWhole(t, head, file.Backup)
	settings, err := file.Config.Marshal()
	require.NoError(t, err)
	assert.Equal(t, file.Settings, string(settings))

	root := host.Root(t.TempDir())
	data := file.K3s.Paths[0]
	require.NoError(t, archive.Unpack(t.Context(), file.Archive, map[string]string{data: root.At(data)}))
	require.NoError(t, file.CheckCluster(root, file.Config))
	_, err = file.Unpack(t.Context(), root)
	require.NoError(t, err)

	records, err := state.ReadRecords(t.Context(), root)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, format2+"records.json"), map[string]any{
		"leases":  maps.Collect(records.Leases.All()),
		"peers":   maps.Collect(records.Peers.All()),
		"marks":   maps.Collect(records.SavedLabels.All()),
		"history": records.History,
	})
}
