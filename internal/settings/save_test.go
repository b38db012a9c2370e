package settings

import (
	"bytes"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestUpdateKeepsTheOperatorsFormAndComments(t *testing.T) {
	layer := Layer{}
	layer.Set(Token, "", "0123")
	layer.Set(Server, "", "https://new")
	layer.Set(Timeout, "", "1s")
	const original = "# mine\nwgjoin:\n  server: https://old # the VPS\n  token-file: /t\n  cloud: aws\n"
	data, err := OfWorker().Update([]byte(original), layer)
	require.NoError(t, err)
	assert.Equal(t, "# mine\nwgjoin:\n  server: https://new # the VPS\n  cloud: aws\n  token: \"0123\"\n", string(data))
	assert.False(t, MadeByUs(data))
}

func TestWhatIsSavedReadsBackTheSameAndIsNotSavedAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file []byte
		want := Layer{}
		for range 2 {
			layer := Layer{}
			text := rapid.OneOf(rapid.StringMatching(`[!-~é]{1,8}`),
				rapid.SampledFrom([]string{"null", "~", "no", "1e3", "0x10"}))
			layer.Set(rapid.SampledFrom([]Name{Token, NodeName}).Draw(t, "name"), "", text.Draw(t, "text"))
			layer.Set(KubeletArg, "", rapid.SliceOfN(text, 0, 2).Draw(t, "list")...)
			layer.Set(WGConfig, "", "[Interface]\n# "+text.Draw(t, "comment")+"\n\nx = y")
			var err error
			file, err = OfWorker().Update(file, layer)
			require.NoError(t, err)
			maps.Copy(want, layer)
			assert.Equal(t, valuesOf(want), validValues(t, OfWorker().ParseFile(file, "f", "")))
			assert.True(t, MadeByUs(file))

			again, err := OfWorker().Update(file, layer)
			require.NoError(t, err)
			assert.Equal(t, file, again)
		}
	})
}

func TestASavedHubStaysAsItIsUntilItChanges(t *testing.T) {
	const old = "hub: a\n"
	for given, want := range map[string]string{
		"a":     old,
		"b":     "hub:\n  - b\n",
		"a b,c": "hub:\n  - a\n  - b\n  - c\n",
	} {
		layer := FromEnvironment(func(name string) string { return map[string]string{"WGJOIN_HUB": given}[name] })
		saved, err := OfWorker().Update([]byte(old), layer)
		require.NoError(t, err)
		assert.Equal(t, want, string(saved))
	}
}

func TestSettingsAreSavedInAFileThatSaysNothing(t *testing.T) {
	given := layerOf(NodeName, "a")
	for old, want := range map[string]string{
		"null\n":     heading + "wgjoin up",
		"--- ~\n":    heading + "wgjoin up",
		"---\n...\n": heading + "wgjoin up",
		"# mine\r\n--- null # none yet\r\n...\r\n": "# mine\n# none yet",
	} {
		saved, err := OfWorker().Update([]byte(old), given)
		require.NoError(t, err, old)
		assert.Equal(t, want+"\n\nnode-name: a\n", string(saved))
	}
}

func TestNothingIsSavedThatTheServiceCouldNotRead(t *testing.T) {
	token := layerOf(Token, "x")
	_, err := OfWorker().Update([]byte("token-file: &path /t\nwg-config: *path\n"), token)
	require.ErrorContains(t, err, "could not be read: not valid YAML")
	for _, old := range []string{"#!/bin/sh\n", "#cloud-config\npackages: [curl]\n"} {
		_, err = OfWorker().Update([]byte(old), token)
		require.ErrorContains(t, err, "settings in it would be ignored")
	}

	_, err = OfWorker().Update(nil, layerOf(K3sArg, strings.Repeat("x", maxValueSize+1)))
	require.ErrorContains(t, err, "could not be read: is longer than the limit")
}

func FuzzUpdate(f *testing.F) {
	f.Add([]byte("# mine\nnode-name: a # here\ntoken-file: t\nnode-label: [a=b]\n"), "b")
	f.Add([]byte("wgjoin:\r\n  server: &s https://10.207.0.1:6443\r\n  hub: *s\r\nother: 1\r\n"), "0x10")
	f.Fuzz(func(t *testing.T, old []byte, text string) {
		before := OfWorker().ParseFile(old, "f", "")
		given := layerOf(NodeName, text)
		saved, err := OfWorker().Update(old, given)
		// `up` saves only what has passed its checks.
		if err != nil || len(before.Problems) > 0 || !nameLike.MatchString(text) {
			return
		}
		after := OfWorker().ParseFile(saved, "f", "")
		require.Empty(t, after.Problems, "%s", saved)
		for name, want := range Merge(given, before.Layer) {
			if name == NodeName || !bytes.Contains(old, []byte("*")) { // An alias follows the value that it names.
				assert.Equal(t, want.Items, after.Layer[name].Items, "%s in\n%s", name, saved)
			}
		}
	})
}

var nameLike = regexp.MustCompile(`^[a-z0-9.-]{1,63}$`)
