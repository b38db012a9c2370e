package settings

import (
	"bytes"
	"encoding/base64"
	"maps"
	"os"
	"regexp"
	"slices"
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

type values = map[Name][]string

func plain(layer Layer) values {
	result := values{}
	for name, value := range layer {
		result[name] = value.Items
	}
	return result
}

func clean(t require.TestingT, document Document) values {
	require.NoError(t, document.Problems.Err())
	return plain(document.Layer)
}

const ours = "wgjoin:\n  server: https://10.207.0.1:6443\n  node-label: [a=1, b=2]\n"

var ourValues = values{Server: {"https://10.207.0.1:6443"}, NodeLabel: {"a=1", "b=2"}}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func userDataForms() map[string]string {
	script := "#!/bin/sh\ncat >/tmp/x <<EOF\nwgjoin:\n  nonsense: [\nEOF\n"
	mixed := sample.Multipart("B", "Content-Type: text/x-shellscript\n\n"+script,
		"Content-Type: text/plain\n\n{{{ not: yaml",
		"Content-Type: text/cloud-config\n\n#cloud-config\nruncmd: [wgjoin status]\n",
		"Content-Type: application/anything\n\n"+ours)
	return map[string]string{
		"bare":                ours,
		"indented":            "  " + strings.ReplaceAll(ours, "\n", "\n  "),
		"other case":          "WGJoin:\n  Server: https://10.207.0.1:6443  \n  NODE-LABEL: a=1, b=2\n",
		"labels as a mapping": strings.Replace(ours, "[a=1, b=2]", "{a: 1, b: 2}", 1),
		"JSON":                `{"wgjoin": {"server": "https://10.207.0.1:6443", "node-label": ["a=1", "b=2"]}}`,
		"cloud-config": "#cloud-config\nx: &labels [a=1, b=2]\n" +
			strings.Replace(ours, "[a=1, b=2]", "*labels", 1) + "packages: [jq]\n",
		"template": "## template: jinja\n#cloud-config\n{% if x %}\nhostname: a\n{% endif %}\n" +
			ours + "packages: [jq]\n",
		"second document": "other: 1\n---\n" + ours,
		"MIME":            mixed,
		"MIME, unclosed":  strings.TrimSuffix(mixed, "--B--\n"),
		"MIME, nested":    sample.Multipart("outer", mixed),
		"MIME, two of ours": sample.Multipart("B", "\nwgjoin: {server: 'https://old', node-label: 'a=1,b=2'}",
			"\nwgjoin: {server: 'https://10.207.0.1:6443'}"),
		"MIME, gzip part": sample.Multipart("B",
			"Content-Type: application/x-gzip\nContent-Transfer-Encoding: BASE64\n\n"+encoded(sample.Gzip(ours))),
		"MIME, printable": sample.Multipart("B",
			"Content-Transfer-Encoding: quoted-printable\n\n"+strings.ReplaceAll(ours, "=", "=3D")),
	}
}

func TestEveryFormOfUserDataGivesTheSameSettings(t *testing.T) {
	for name, text := range userDataForms() {
		variants := sample.Saved(text)
		variants["as it is"] = []byte(text)
		variants["gzip"] = []byte(sample.Gzip(text))
		variants["base64"] = []byte(encoded(sample.Gzip(text)))
		for variant, data := range variants {
			document := ParseUserData(data)
			assert.Empty(t, document.Problems, "%s, %s", name, variant)
			assert.Equal(t, ourValues, plain(document.Layer), "%s, %s", name, variant)
		}
	}
	rawGzipPart := sample.Multipart("B", "Content-Type: application/gzip\n\n"+sample.Gzip(ours))
	assert.Equal(t, ourValues, clean(t, ParseUserData([]byte(rawGzipPart))))
}

func TestUserDataIsAloneOnlyIfItAsksNothingOfCloudInit(t *testing.T) {
	assert.True(t, ParseUserData([]byte("#cloud-config\n"+ours)).Alone)
	assert.False(t, ParseUserData(nil).Alone)
	for name, text := range userDataForms() {
		alone := slices.Contains([]string{"bare", "indented", "other case", "labels as a mapping", "JSON"}, name)
		assert.Equal(t, alone, ParseUserData([]byte(text)).Alone, name)
	}
}

func TestOtherPeoplesUserDataSetsNothing(t *testing.T) {
	for _, text := range []string{
		"", "server: https://theirs\n", "#!/bin/sh\n" + ours, "#cloud-config\nruncmd:\n- wgjoin up\n: : [",
		"\x00\xff binary", "#cloud-config\nwrite_files:\n- content: |\n    wgjoin:\n      server: x\n",
		"1234,john,reboot,true", "MIME-Version: 1.0\nbroken",
	} {
		assert.Empty(t, clean(t, ParseUserData([]byte(text))), text)
	}
}

func TestAFileMayUseEitherForm(t *testing.T) {
	for _, text := range []string{ours, strings.TrimPrefix(ours, "wgjoin:\n")} {
		assert.Equal(t, ourValues, clean(t, OfWorker().ParseFile([]byte(text), "f", "")))
	}
}

func TestEachMistakeIsNamedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"sever: x":                     "sever (f, line 1): unknown setting; did you mean server?",
		"node_labels: x":               "did you mean node-label?",
		"labels: x":                    "did you mean node-label?",
		"K3S_URL: x":                   "did you mean server?",
		"zzzzzz: x":                    "see the settings with",
		"root: /x":                     "--root is a flag only",
		"token: a\nToken: b":           "token (f, line 2): is given twice",
		"server: [a]":                  "takes one value",
		"token: {{ token }}":           "unfilled placeholder",
		"kubelet-arg:\n- a: b":         "expected text",
		"wgjoin:\nserver: x":           "server (f, line 2): stands beside wgjoin:",
		"wgjoin:\n\tserver: x":         "indent with spaces",
		"```yaml\ntoken: hunter2\n```": "lines of Markdown",
		"token:hunter2":                "with a space after each colon",
		"token: *hunter2":              "not valid YAML",
		"K10abc::server:hunter2: x":    "a key (f, line 1): unknown setting",
		"\x1f\x8bjunk":                 "starts as gzip",
		"MIME-Version: 1.0\n" + ours[:7] + "\nbroken\n": "MIME header is malformed",
	} {
		err := OfWorker().ParseFile([]byte(text), "f", "").Problems.Err()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAStrongerSourceReplacesAListAndAFileTwin(t *testing.T) {
	environment := FromEnvironment(func(name string) string {
		return map[string]string{
			"K3S_URL": "k3s's", "WGJOIN_SERVER": "ours", "K3S_NODE_NAME": "n", "K3S_TOKEN_FILE": "/t",
			"WGJOIN_NODE_LABEL": "c=3, d=4 e=5", "WGJOIN_KUBELET_ARG": "x=1,2 y=3", "WGJOIN_CLOUD": " ",
		}[name]
	})
	file := OfWorker().ParseFile([]byte("token: t\ncloud: aws\nnode-label: [a=1]\nnode-taint: []"), "f", "").Layer
	userData := ParseUserData([]byte("wgjoin: {node-taint: 'a:NoSchedule', cloud: none, wg-mtu: 1300}")).Layer
	merged := Merge(environment, file, userData)
	assert.Equal(t, values{
		Server: {"ours"}, NodeName: {"n"}, TokenFile: {"/t"}, NodeLabel: {"c=3", "d=4", "e=5"},
		KubeletArg: {"x=1,2", "y=3"}, Cloud: {"aws"}, NodeTaint: nil, WGMTU: {"1300"},
	}, plain(merged))
	assert.Equal(t, "wg0", merged.Get(WGInterface).Text())
}

func TestFilesAreReadBesideTheirConfigAndStdinOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/token", []byte("\ufeffsecret\r\n"), 0o600))
	layer := OfWorker().ParseFile([]byte("token-file: token"), "f", dir).Layer
	assert.Empty(t, layer.ReadFiles(nil))
	assert.Equal(t, values{Token: {"secret\n"}}, plain(layer))

	layer = Layer{}
	layer.Set(TokenFile, "", "-")
	layer.Set(WGConfig, "", "-")
	require.ErrorContains(t, layer.ReadFiles(&Stdin{Reader: strings.NewReader("secret")}).Err(),
		"wg-config: standard input is taken")

	layer.Set(TokenFile, "", "K10abc::server:hunter2")
	delete(layer, Token)
	assert.NotContains(t, layer.ReadFiles(nil).Error(), "hunter2")
}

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
			assert.Equal(t, plain(want), clean(t, OfWorker().ParseFile(file, "f", "")))
			assert.True(t, MadeByUs(file))

			again, err := OfWorker().Update(file, layer)
			require.NoError(t, err)
			assert.Equal(t, file, again)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range userDataForms() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, document := range []Document{ParseUserData(data), OfWorker().ParseFile(data, "f", "")} {
			for name, value := range document.Layer {
				_, known := OfWorker().lookup(name)
				assert.True(t, known)
				assert.NotContains(t, value.Items, "")
			}
		}
	})
}

func TestSettingsAreSavedInAFileThatSaysNothing(t *testing.T) {
	given := Layer{}
	given.Set(NodeName, "flag", "a")
	for old, want := range map[string]string{
		"null\n": heading + "wgjoin up", "--- ~\n": heading + "wgjoin up", "---\n...\n": heading + "wgjoin up",
		"# mine\r\n--- null # none yet\r\n...\r\n": "# mine\n# none yet",
	} {
		saved, err := OfWorker().Update([]byte(old), given)
		require.NoError(t, err, old)
		assert.Equal(t, want+"\n\nnode-name: a\n", string(saved))
	}
}

func TestNothingIsSavedThatTheServiceCouldNotRead(t *testing.T) {
	token, long := Layer{}, Layer{}
	token.Set(Token, "flag", "x")
	_, err := OfWorker().Update([]byte("token-file: &path /t\nwg-config: *path\n"), token)
	require.ErrorContains(t, err, "could not be read: not valid YAML")
	for _, old := range []string{"#!/bin/sh\n", "#cloud-config\npackages: [curl]\n"} {
		_, err = OfWorker().Update([]byte(old), token)
		require.ErrorContains(t, err, "settings in it would be ignored")
	}
	long.Set(K3sArg, "flag", strings.Repeat("x", maxValueSize+1))
	_, err = OfWorker().Update(nil, long)
	require.ErrorContains(t, err, "could not be read: is longer than the limit")
}

func FuzzUpdate(f *testing.F) {
	f.Add([]byte("# mine\nnode-name: a # here\ntoken-file: t\nnode-label: [a=b]\n"), "b")
	f.Add([]byte("wgjoin:\r\n  server: &s https://10.207.0.1:6443\r\n  hub: *s\r\nother: 1\r\n"), "0x10")
	f.Fuzz(func(t *testing.T, old []byte, text string) {
		before, given := OfWorker().ParseFile(old, "f", ""), Layer{}
		given.Set(NodeName, "flag", text)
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
