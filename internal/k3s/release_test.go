package k3s

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestReleasesAreOrderedByNumberAndThenByBuild(t *testing.T) {
	order := strings.Fields("v1.9.11+k3s1 v1.34.3-rc1+k3s1 v1.34.3+k3s1 v1.34.3+k3s2 v1.34.3+k3s10 v1.34.10+k3s1")
	for i, a := range order {
		for j, b := range order {
			assert.Equal(t, i < j, Older(a, b), "%s, %s", a, b)
		}
		assert.False(t, Older(a, "") || Older("devel", a))
	}
	assert.False(t, Older("v1.34.3", "v1.34.3+k3s2"))
}

func TestAConfigMadeOfFlagsGivesThoseFlagsAndKeepsEarlierLists(t *testing.T) {
	flag := rapid.Custom(func(t *rapid.T) Flag {
		name := rapid.SampledFrom([]FlagName{FlagTLSSAN, FlagDataDir, FlagKubeletArg, "etcd-s3-bucket"}).Draw(t, "name")
		odd := rapid.SampledFrom([]string{"no", "null", "~", "010", "a: b", "#x", "- y", "*z", " ", "[", "'", "$HOME"})
		return Flag{Name: name, Value: rapid.OneOf(odd, rapid.StringMatching(`[ -~]{1,12}`)).Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		flags, earlier := rapid.SliceOfN(flag, 1, 6).Draw(t, "flags"), Flag{Name: FlagTLSSAN, Value: "theirs"}
		data, err := ConfigOf(flags)
		require.NoError(t, err)
		settings, err := MergeConfig([]Setting{{Flag: earlier}}, "file", data)
		require.NoError(t, err)
		assert.ElementsMatch(t, append(flags, earlier), FlagsOf(settings), "%s", data)
	})
}
