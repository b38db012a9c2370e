package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALinkNameHasUpTo15OfWGQuicksCharacters(t *testing.T) {
	for _, name := range []string{"w", "wg0", "_A=+.-9", strings.Repeat("w", 15)} {
		parsed, err := ParseLinkName(name)
		require.NoError(t, err, name)
		assert.Equal(t, name, parsed)
	}
	for _, name := range []string{"", "-wg", ".", "wg 0", "wg/0", "wgé", "wg0\n", strings.Repeat("w", 16)} {
		_, err := ParseLinkName(name)
		assert.ErrorContains(t, err, "is not a link's name", name)
	}
}

func TestAChannelHasUpTo31CharactersInAnyCase(t *testing.T) {
	longest := strings.Repeat("a", 31)
	for text, want := range map[string]string{"Stable": "stable", "v1.34-testing": "v1.34-testing", longest: longest} {
		channel, err := ParseChannel(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, channel)
	}
	for _, text := range []string{"", "-a", ".a", "a_b", "a/b", longest + "a"} {
		_, err := ParseChannel(text)
		assert.ErrorContains(t, err, "is not a channel", text)
	}
}

func TestABadURLIsNotRepeated(t *testing.T) {
	for text, want := range map[string]string{
		"user:hunter2@host":               "is not a URL",
		"ftp://user:hunter2@host":         "is not a URL",
		"https://user:hunter2@/path":      "is not a URL",
		"https://user:hunter2@host/a b":   "is not a URL",
		"https://user:hunter2@host:0":     "has a port outside",
		"https://user:hunter2@host:65536": "has a port outside",
	} {
		_, err := ParseURL(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnOriginHasNothingButSchemeHostAndPort(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://Host.test/":       "https://host.test",
		"http://[2001:db8::1]:443": "http://[2001:db8::1]:443",
	} {
		origin, ok := ParseOrigin(text)
		require.True(t, ok, text)
		assert.Equal(t, want, origin.String())
	}
	for _, text := range []string{"host", "https://host/path", "https://user@host", "https://host?a", "https://host:"} {
		_, ok := ParseOrigin(text)
		assert.False(t, ok, text)
	}
}

func TestACheckerGivesDefaultsAndCollectsEveryProblem(t *testing.T) {
	c := &Checker{Layer: parseWorkerFile("wg-mtu: 5\ncloud: ${CLOUD}\necr: Off\nhub: [1s, x, 1000ms, 2s]").Layer}
	assert.Equal(t, "wg0", Field(c, WGInterface, ParseLinkName))
	assert.False(t, Field(c, ECR, ParseBool))
	assert.True(t, Field(c, Firewall, ParseBool))
	assert.Zero(t, Field(c, WGMTU, ParseMTU))
	assert.Zero(t, Field(c, Cloud, ParseCloud))
	assert.Equal(t, []string{"1s", "2s"}, Texts(Distinct(c, Hub, ParseDuration)))

	require.Len(t, c.Problems, 3)
	assert.Contains(t, c.Problems[0].String(), `wg-mtu (f, line 1): "5" is not a number from 576`)
	assert.Contains(t, c.Problems[1].String(), "cloud (f, line 2): holds an unfilled placeholder")
	assert.Contains(t, c.Problems[2].String(), `hub (f, line 4): "x" is not a length of time`)
}
