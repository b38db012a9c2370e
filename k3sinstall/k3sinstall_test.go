package k3sinstall

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	sandbox.Run(m.Run)
}

func token(t require.TestingT, text string) Token {
	parsed, err := ParseToken(text)
	require.NoError(t, err)
	return parsed
}

func version(t *testing.T, text string) Version {
	parsed, err := ParseVersion(text)
	require.NoError(t, err)
	return parsed
}

func TestEachTokenFormIsSentAsK3sSendsIt(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("node:pass:word"))
	const bootstrap = "abcdef.0123456789abcdef"
	for text, want := range map[string][2]string{
		"K10" + hash + "::server:pass:word\r\n":            {hash, basic},
		"K10" + strings.ToUpper(hash) + "::node:pass:word": {hash, basic},
		"K10::node:pass:word":                              {"", basic},
		"\t pass:word\n":                                   {"", basic},
		"K10" + hash + "::" + bootstrap:                    {hash, "Bearer " + bootstrap},
		bootstrap:                                          {"", "Bearer " + bootstrap},
	} {
		parsed := token(t, text)
		assert.Equal(t, want, [2]string{parsed.caHash, parsed.authorization.Reveal()})
		assert.Contains(t, parsed.Reveal(), want[0])
		assert.NotRegexp(t, "pass|0123456789abcdef", fmt.Sprintf("%v %#v %+v", parsed, parsed, Env{Token: parsed}))
	}
}

func TestAMalformedTokenIsNamedAndNotRepeated(t *testing.T) {
	for text, want := range map[string]string{
		"\t\n":                          "is empty",
		"K10abc::server:hunter2":        "64 hex digits",
		"K10" + strings.Repeat("a", 64): "64 hex digits",
		"K10" + strings.Repeat("a", 64) + "::hunter2":  "neither user:password nor",
		"K10" + strings.Repeat("a", 64) + "::hunter2:": "neither user:password nor",
		"hunter2\nhunter2":              "whitespace",
		`"hunter2"`:                     "a quote",
		"K3S_TOKEN=hunter2":             "give the token alone",
		strings.Repeat("hunter2", 1000): "longer than 4096",
	} {
		_, err := ParseToken(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("v1.34.3+k3s1")
	f.Add("aws:///us-east-2a/i-0123456789abcdef0")
	f.Add("K10" + strings.Repeat("a", 64) + "::server:x")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseToken(text); err == nil {
			assert.Equal(t, parsed, token(t, parsed.Reveal()))
			assert.NotRegexp(t, `['\\\s]`, parsed.Reveal())
		}
		if version, err := ParseVersion(text); err == nil {
			again, _ := ParseVersion(version.String())
			assert.Equal(t, version, again)
		}
		assert.Contains(t, text, findChecksum(text, "k3s"))
		if id, err := ParseProviderID(text); err == nil {
			assert.NotRegexp(t, `['"\\\s]`, id)
		}
	})
}

func TestShReadsBackEveryArgumentThatRenderAccepts(t *testing.T) {
	file := filepath.Join(t.TempDir(), "env")
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(rapid.StringMatching(`--[a-z]=[\t-~é\x{a0}]{0,6}`), 1, 2).Draw(t, "args")
		data, err := Env{Server: "https://10.207.0.1:6443", Token: token(t, "p$w`d`"), Args: args}.Render()
		if regexp.MustCompile(`['"\\\x00-\x20\x{a0}]`).MatchString(strings.Join(args, "")) {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, data, 0o600))
		out, err := exec.Command("sh", "-c", `. "$0"; printf '%s\n' "$K3S_TOKEN" $INSTALL_K3S_EXEC`, file).Output()
		require.NoError(t, err)
		assert.Equal(t, append([]string{"p$w`d`", "agent"}, args...), strings.Fields(string(out)))
	})
}

func TestAMadeUpIDAlwaysSuitsTheAutoscaler(t *testing.T) {
	assert.Equal(t, ProviderID("aws:///external/vps-1-example-com"), ExternalProviderID("vps-1.example.com"))
	rapid.Check(t, func(t *rapid.T) {
		id := string(ExternalProviderID(rapid.StringMatching(`(i-placeholder)?[a-zA-Z0-9._-]{1,20}`).Draw(t, "name")))
		assert.Regexp(t, `^aws:///[-0-9a-z]+/[-0-9a-z]+$`, id)
		assert.NotContains(t, id, "/i-placeholder")
	})
}

func TestProviderIDsThatTheRecipeGetsWrongAreRefused(t *testing.T) {
	for _, text := range []string{
		"aws:////", "aws:////i-0abc", "aws:///i-0abc", "aws://us-east-2a/i-0abc", "aws:///us-east-2a/I-0ABC",
		"i-0abc", "x://a b",
	} {
		_, err := ParseProviderID(text)
		require.ErrorContains(t, err, "is not a provider ID", text)
	}
	for _, text := range []string{"aws:///us-west-2-lax-1a/i-0abc", "hcloud://123", "k3s://vps"} {
		_, err := ParseProviderID(text)
		require.NoError(t, err)
	}
}

func TestSkewAllowsTheServersMinorAndThreeOlder(t *testing.T) {
	server := version(t, "1.34.3%2Bk3s1")
	assert.Equal(t, "v1.34.3+k3s1", server.String())
	for text, ok := range map[string]bool{
		"v1.35.0+k3s1": false, "v1.34.9+k3s1": true, "v1.31.0-rc1+k3s2": true, "v1.30.9+k3s1": false,
	} {
		assert.Equal(t, ok, version(t, text).CheckSkew(server) == nil, text)
	}
	require.NoError(t, version(t, "v1.99.0+k3s1").CheckSkew(Version{}))
	_, err := ParseVersion("v1.34")
	require.ErrorContains(t, err, "write it in full")
}
