package k3s

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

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

// The values are those that go.yaml.in/yaml/v2, which is k3s's parser, gives and that fmt then prints.
func TestNumbersAreReadAsK3sReadsThem(t *testing.T) {
	for text, want := range map[string]string{
		"6443":       "6443",
		"0644":       "420",
		"0o17":       "15",
		"0x1F":       "31",
		"1_000":      "1000",
		"08":         "8",
		"1.10":       "1.1",
		"1e3":        "1000",
		`"0644"`:     "0644",
		"!!str 0644": "0644",
		"1:30":       "1:30",
		"10.0.0.1":   "10.0.0.1",
		"2001-12-14": "2001-12-14",
	} {
		settings, err := MergeConfig(nil, "config.yaml", []byte("a: "+text))
		require.NoError(t, err)
		assert.Equal(t, want, settings[0].Value, text)
	}
}

func TestAKeyThatIsGivenTwiceInOneFileTakesItsLastValue(t *testing.T) {
	const text = "node-name: a\ntls-san: [b]\nnode-name: c\ntls-san+: d\ntls-san+: e\n"
	settings, err := MergeConfig(nil, "config.yaml", []byte(text))
	require.NoError(t, err)
	assert.Equal(t, []string{"--tls-san=b", "--node-name=c", "--tls-san=d", "--tls-san=e"}, words(FlagsOf(settings)))
}

func TestDropInsAreReadInTheOrderOfTheirNames(t *testing.T) {
	path := t.TempDir() + "/config.yaml"
	for _, name := range []string{"b.YML", "a.yaml", "c.yaml", "d.yaml.bak", "e.yaml/f.yaml"} {
		require.NoError(t, disk.Write(path+".d/"+name, []byte("tls-san+: "+name), 0o600))
	}
	settings, err := ReadConfig(path, path+".d/c.yaml")
	require.NoError(t, err)
	assert.Equal(t, []string{"--tls-san=a.yaml", "--tls-san=b.YML"}, words(FlagsOf(settings)))
}

func TestAConfigQuotesWhatK3sWouldNotReadAsText(t *testing.T) {
	values := []string{"yes", "No", "on", "OFF", "y", "n", "true", "0644", "0x1F", "1.10", "1:30", "~", ""}
	for _, value := range values {
		data, err := ConfigOf([]Flag{{Name: FlagNodeName, Value: value}, {Name: FlagTLSSAN, Value: value}})
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("node-name: %q\ntls-san+:\n    - %[1]q\n", value), string(data))
	}
}

func TestAConfigMadeOfFlagsGivesThoseFlagsAndKeepsEarlierLists(t *testing.T) {
	flag := rapid.Custom(func(t *rapid.T) Flag {
		name := rapid.SampledFrom([]FlagName{FlagTLSSAN, FlagDataDir, FlagKubeletArg, "etcd-s3-bucket"}).Draw(t, "name")
		odd := rapid.SampledFrom([]string{"no", "null", "~", "010", "a: b", "#x", "- y", "*z", " ", "[", "'", "$HOME"})
		return Flag{Name: name, Value: rapid.OneOf(odd, rapid.StringMatching(`[ -~]{1,12}`)).Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		flags := rapid.SliceOfN(flag, 1, 6).Draw(t, "flags")
		earlier := Flag{Name: FlagTLSSAN, Value: "theirs"}
		data, err := ConfigOf(flags)
		require.NoError(t, err)
		settings, err := MergeConfig([]Setting{{Flag: earlier}}, "file", data)
		require.NoError(t, err)
		assert.ElementsMatch(t, append(flags, earlier), FlagsOf(settings), "%s", data)
	})
}
