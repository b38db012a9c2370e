package hub

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

func TestMain(m *testing.M) { sandbox.Run(m.Run) }

func TestABackupOfFormat1OpensWholeAndServesItsMembers(t *testing.T) {
	data := sample.Unzip(t, "../../testdata/format-1/hub-backup.json.gz")
	backup, _, err := ParseBackup(data, "backup")
	require.NoError(t, err)
	sample.AssertWhole(t, data, backup)
	root := host.Root(t.TempDir())
	_, err = backup.Unpack(t.Context(), root)
	require.NoError(t, err)
	require.NoError(t, disk.Write(root.At(host.HubConfig), []byte(backup.Settings), 0o600))

	members, err := Ask(t.Context(), root, api.Nodes, api.Listing{})
	require.NoError(t, err)
	var got []string
	for _, m := range members {
		got = append(got, m.Name+" "+string(m.State))
	}
	assert.Equal(t, []string{"home ready", "i-0123456789abcdef0 joining", "old gone", "home refused", "away gone"}, got)
	lines, err := Ask(t.Context(), root, api.Remove, api.Removal{Name: "old", Forget: true})
	require.NoError(t, err)
	assert.Contains(t, lines, "let old join again")

	_, _, err = ParseBackup(data[:len(data)/2], "backup")
	require.ErrorContains(t, err, "backup is damaged")
	_, _, err = ParseBackup(make([]byte, MaxBackup+1), "backup")
	require.ErrorContains(t, err, "larger than the limit of 256 MiB")
}
