package settings

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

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
			"Content-Type: application/x-gzip\nContent-Transfer-Encoding: BASE64\n\n"+inBase64(sample.Gzip(ours))),
		"MIME, printable": sample.Multipart("B",
			"Content-Transfer-Encoding: quoted-printable\n\n"+strings.ReplaceAll(ours, "=", "=3D")),
	}
}

func TestEveryFormOfUserDataGivesTheSameSettings(t *testing.T) {
	for name, text := range userDataForms() {
		variants := sample.Saved(text)
		variants["as it is"] = []byte(text)
		variants["gzip"] = []byte(sample.Gzip(text))
		variants["base64"] = []byte(inBase64(sample.Gzip(text)))
		for variant, data := range variants {
			document := ParseUserData(data)
			assert.Empty(t, document.Problems, "%s, %s", name, variant)
			assert.Equal(t, ourValues, valuesOf(document.Layer), "%s, %s", name, variant)
		}
	}
	rawGzipPart := sample.Multipart("B", "Content-Type: application/gzip\n\n"+sample.Gzip(ours))
	assert.Equal(t, ourValues, validValues(t, ParseUserData([]byte(rawGzipPart))))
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
		assert.Empty(t, validValues(t, ParseUserData([]byte(text))), text)
	}
}

func TestAFileMayUseEitherForm(t *testing.T) {
	for _, text := range []string{ours, strings.TrimPrefix(ours, "wgjoin:\n")} {
		assert.Equal(t, ourValues, validValues(t, parseWorkerFile(text)))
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
		"\x1f\x8bjunk":                 "f: it starts as gzip",
	} {
		err := parseWorkerFile(text).Problems.Err()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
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

func TestHubIsReadFromOneValueOrAList(t *testing.T) {
	for text, want := range map[string][]string{
		"hub: a":          {"a"},
		"hub: a,b":        {"a", "b"},
		"hub:\n  - a":     {"a"},
		"hub: [a, 'b,c']": {"a", "b", "c"},
	} {
		assert.Equal(t, values{Hub: want}, validValues(t, parseWorkerFile(text)), text)
	}
}

// YAML 1.1 would make a boolean of no, and a number of 0644. A setting's own parser decides what its text means.
func TestAValueIsKeptAsItWasWritten(t *testing.T) {
	for _, text := range []string{"no", "On", "0644", "1.10", "1e3", "2001-12-14"} {
		assert.Equal(t, values{NodeName: {text}}, validValues(t, parseWorkerFile("node-name: "+text)))
	}
}
