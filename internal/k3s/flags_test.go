package k3s

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

func words(flags []Flag) []string {
	var list []string
	for _, flag := range flags {
		list = append(list, flag.String())
	}
	return list
}

func TestParseGivesEachFlagOneSpelling(t *testing.T) {
	flags, err := ParseFlags(strings.Fields(
		"agent -i 10.0.0.2 --debug -node-label a=1,b=2 --kubelet-arg --provider-id=x://y --resolv-conf= --selinux"))
	require.NoError(t, err)
	const want = "--node-ip=10.0.0.2 --debug --node-label=a=1 --node-label=b=2 " +
		"--kubelet-arg=--provider-id=x://y --resolv-conf= --selinux"
	assert.Equal(t, strings.Fields(want), words(flags))
	assert.Equal(t, "x://y", LastFlag(flags, FlagProviderID))

	_, err = ParseFlags([]string{"--a=b", "hunter2"})
	require.EqualError(t, err, "argument 2 is not a flag; write each as --name or --name=value")
	_, err = ParseFlags([]string{"server"})
	require.ErrorContains(t, err, "wgjoin joins agents")
}

func TestCheckRefusesWhatTheKubeletOrTheEnvWould(t *testing.T) {
	for word, want := range map[string]string{
		"--node-label=example.com/a=b":                   "",
		"--node-label=a=":                                "",
		"--node-label=notkubernetes.io/a=b":              "",
		"--node-label=x.node.kubernetes.io/a=b":          "",
		"--node-label=topology.kubernetes.io/zone=a":     "",
		"--node-label=node-role.kubernetes.io/worker=":   "may not set node-role.kubernetes.io labels",
		"--node-label=k8s.io/a=b":                        "may not set",
		"--node-label=node-restriction.kubernetes.io/a=": "may not set",
		"--node-label=a":                                 "key=value",
		"--node-label=-a=b":                              "the key must be",
		"--node-label=a=b c":                             "the value must be",
		"--node-taint=a=b:NoSchedule":                    "",
		"--node-taint=a:NoExecute":                       "",
		"--node-taint=a=b":                               "key=value:Effect",
		"--node-taint=a=b:noschedule":                    "key=value:Effect",
		"--node-taint==b:NoSchedule":                     "the key must be",
		"--kubelet-arg=eviction-hard=a<5%,b<$1":          "",
		"--kubelet-arg=node-labels=a=b":                  "use node-label",
		"--kubelet-arg==1":                               "name=value",
		"--x=a b":                                        "holds whitespace",
		"--x=it's":                                       "holds a quote",
		`--x=a\b`:                                        "holds a backslash",
		"--x=\x7f":                                       "holds a control character",
		"--x=\xff":                                       "not UTF-8",
		"--x=\uffff":                                     "not UTF-8",
		"--vpn-auth=joinKey=hunter2":                     "join Tailscale",
	} {
		flags, err := ParseFlags([]string{word})
		require.NoError(t, err)
		err = flags[0].Check(false)
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want, word)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestTheInstallerTakesLessThanWeDo(t *testing.T) {
	for text, ok := range map[string]bool{"a<5%": true, "5%,b": true, "$a": false, "%n": false, "%%": false} {
		assert.Equal(t, ok, CheckText(text, true) == nil, text)
		require.NoError(t, CheckText(text, false))
	}
}

// assertStable checks that each flag in input, once printed, parses to the same flag.
func assertStable(t require.TestingT, input []string) {
	flags, err := ParseFlags(input)
	if err != nil {
		return
	}
	for _, flag := range flags {
		again, err := ParseFlags([]string{flag.String()})
		require.NoError(t, err)
		assert.Equal(t, []Flag{flag}, again)
	}
}

func TestAParsedFlagParsesToItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`-{0,2}(i|debug|node-label|kubelet-arg)(=[a-c,=-]{0,4})?`)
		assertStable(t, rapid.SliceOf(word).Draw(t, "words"))
	})
}

func FuzzParse(f *testing.F) {
	f.Add("agent --node-label a=b,c=d -i 10.0.0.1 --kubelet-arg --x")
	f.Fuzz(func(t *testing.T, line string) { assertStable(t, strings.Fields(line)) })
}

func TestASetHoldsOneValueForEachLabelAndForEachTaintsEffect(t *testing.T) {
	set := FlagSet{}
	add := func(name FlagName, value string) (bool, error) { return set.Add(Flag{Name: name, Value: value}) }
	for _, flag := range []Flag{
		{Name: FlagNodeLabel, Value: "a=1"},
		{Name: FlagNodeTaint, Value: "a=1:NoSchedule"},
		{Name: FlagNodeTaint, Value: "a=2:NoExecute"},
		{Name: FlagKubeletArg, Value: "a=1"},
		{Name: FlagKubeletArg, Value: "a=2"},
	} {
		added, err := set.Add(flag)
		require.NoError(t, err)
		assert.True(t, added, flag)
	}

	added, err := add(FlagNodeLabel, "a=1")
	require.NoError(t, err)
	assert.False(t, added)
	_, err = add(FlagNodeLabel, "a=2")
	require.ErrorContains(t, err, `"a=1" and "a=2" contradict each other`)
	_, err = add(FlagNodeTaint, "a:NoSchedule")
	require.ErrorContains(t, err, "contradict each other")
}

func TestAServersRangesComeFromItsFlagsOrElseTheDefaults(t *testing.T) {
	network := NetworkOf([]Flag{{Name: FlagClusterCIDR, Value: "10.1.0.0/16, fd00::/56,junk"}})
	assert.Equal(t, "[10.1.0.0/16 fd00::/56]", fmt.Sprint(network.Pods))
	assert.Equal(t, "[10.43.0.0/16]", fmt.Sprint(network.Services))
}
