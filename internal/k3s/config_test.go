package k3s

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const config = "node-label: [a=1, b=2]\nnode-taint: old:NoSchedule\ndebug: true\n"

func TestALaterFileReplacesAKeyUnlessThatEndsInPlus(t *testing.T) {
	for name, data := range sample.Saved(config) {
		path := t.TempDir() + "/config.yaml"
		require.NoError(t, disk.Write(path, data, 0o600))
		const later = "node-label+: c=3\nnode-taint: new:NoSchedule\ndebug:\n"
		require.NoError(t, disk.Write(path+".d/later.yaml", []byte(later), 0o600))
		settings, err := ReadConfig(path)
		require.NoError(t, err)
		var got []string
		for _, setting := range settings {
			got = append(got, setting.String())
		}
		assert.Equal(t, []string{
			"--node-label=a=1", "--node-label=b=2", "--node-label=c=3", "--node-taint=new:NoSchedule",
		}, got, name)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add([]byte(config))
	f.Fuzz(func(t *testing.T, data []byte) {
		once, err := MergeConfig(nil, "f", data)
		twice, _ := MergeConfig(once, "f", data)
		if err == nil {
			assert.GreaterOrEqual(t, len(twice), len(once))
		}
	})
}

func TestYAMLsOtherBooleansAreReadAsK3sReadsThem(t *testing.T) {
	for on, spellings := range map[bool]string{
		true:  `true True TRUE yes Yes YES y Y on On ON "true" 1`,
		false: `false False no No NO n N off Off OFF "false" 0`,
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			settings, err := MergeConfig(nil, "config.yaml", []byte("cluster-init: "+spelling))
			require.NoError(t, err)
			assert.Equal(t, on, settings[0].On(), spelling)
		}
	}
	settings, err := MergeConfig(nil, "config.yaml", []byte(`node-name: "no"`))
	require.NoError(t, err)
	assert.Equal(t, "no", settings[0].Value)
}
