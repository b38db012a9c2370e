package cloudinit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

var access = report.HubAccess{Hub: "vps.test:51820", Fingerprint: "sha256:ab"}

func TestTheUserDataNamesEveryHub(t *testing.T) {
	several := report.HubAccess{Hub: "a:1", Hubs: []string{"a:1", "[2001:db8::1]:1"}, Fingerprint: "sha256:ab"}
	text, err := Options{Format: YAML}.Render(several)
	require.NoError(t, err)
	assert.Equal(t, several.Hubs, settings.ParseUserData([]byte(text)).Layer[settings.Hub].Items)
}

func TestYAMLHasTheLabelsAndTaintsInQuotes(t *testing.T) {
	text, err := Options{Format: YAML, Labels: []string{"a=1", "b=2"}, Taints: []string{"c:NoSchedule"}}.Render(access)
	require.NoError(t, err)
	assert.Equal(t, `#cloud-config
wgjoin:
  cloud: aws
  hub: "vps.test:51820"
  hub-fingerprint: sha256:ab
  node-label:
    - "a=1"
    - "b=2"
  node-taint:
    - "c:NoSchedule"
`, text)
}

func TestAScriptExpandsNothingInItsURLButTheArchitecture(t *testing.T) {
	options := Options{Format: Script, URL: "https://a.test/it's-$HOME-{arch}", SHA256: []string{"AB", "cd"}}
	text, err := options.Render(access)
	require.NoError(t, err)
	assert.Contains(t, text, "\nurl='https://a.test/it'\\''s-$HOME-'\"$arch\"''\n")
	assert.Contains(t, text, "\nab|cd) ;;\n")
	assert.Contains(t, text, "  hub-fingerprint: sha256:ab\nSETTINGS\n")
}

func TestUserDataAboveEC2sLimitIsRefused(t *testing.T) {
	_, err := Options{Format: YAML, Labels: []string{strings.Repeat("a", maxSize)}}.Render(access)
	require.ErrorContains(t, err, "EC2 takes 16384")
}

func TestEachProblemWithTheOptionsNamesItsFlag(t *testing.T) {
	const url = "https://a.test/{arch}"
	sums := []string{strings.Repeat("aB", 32)}
	require.NoError(t, Options{Format: Script, URL: url, SHA256: sums}.Check().Err())

	for want, options := range map[string]Options{
		"format: give yaml, mime or script":      {Format: "json"},
		"include: needs --format mime":           {Format: YAML, Parts: []Part{{}}},
		`node-label: "a=1" and "a=2" contradict`: {Format: YAML, Labels: []string{"a=1", "a=2"}},
		`node-taint: "a": write a taint`:         {Format: YAML, Taints: []string{"a"}},
		"binary-url: needs --format script":      {Format: MIME, SHA256: sums},
		"binary-url: give the URL":               {Format: Script, SHA256: sums},
		"binary-sha256: is missing":              {Format: Script, URL: url},
		"binary-sha256: must be 64 hex digits":   {Format: Script, URL: url, SHA256: []string{sums[0] + "00"}},
	} {
		problems := options.Check()
		require.Len(t, problems, 1, want)
		assert.Contains(t, problems[0].String(), want)
	}
}
