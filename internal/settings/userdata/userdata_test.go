package userdata

import (
	"encoding/base64"
	"fmt"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const (
	section     = "wgjoin: {hub: a}\n"
	cloudConfig = "#cloud-config\n" + section
	script      = "#!/bin/sh\n" + section
)

func inBase64(text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text))
}

// archiveOf returns an archive with these texts as its entries.
func archiveOf(texts ...string) string {
	archive := archiveHeading + "\n"
	for _, text := range texts {
		archive += "- |\n  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n"
	}
	return archive
}

func partsOf(t *testing.T, text string) []Part {
	t.Helper()
	parts, err := Parts([]byte(text))
	require.NoError(t, err)
	return parts
}

func TestPlainTextIsItsOwnOnlyPart(t *testing.T) {
	const template = "## template: jinja\n" + cloudConfig
	const otherTemplate = "## template: basic\n" + section
	for _, want := range []Part{
		{Text: section},
		{Text: "password"}, // It is valid base64, but too short to be taken for that.
		{Text: cloudConfig, Type: CloudConfig, Shared: true},
		{Text: template, Type: CloudConfig, Shared: true, Template: true},
		{Text: otherTemplate, Shared: true},
		{Text: "#include\nhttps://a.test\n", Type: Include, Shared: true},
	} {
		assert.Equal(t, []Part{want}, partsOf(t, want.Text))
	}
}

func TestEveryLayerComesOff(t *testing.T) {
	wrapped := inBase64(cloudConfig)[:20] + "\r\n" + inBase64(cloudConfig)[20:] + "\r\n"
	part := func(header, body string) string { return sample.Multipart("B", header+"\n\n"+body) }
	for name, text := range map[string]string{
		"gzip":                    sample.Gzip(cloudConfig),
		"gzip and a newline":      sample.Gzip(cloudConfig) + "\n",
		"base64 in lines":         wrapped,
		"base64 of gzip":          inBase64(sample.Gzip(cloudConfig)),
		"UTF-16":                  string(sample.Saved(cloudConfig)["UTF-16"]),
		"a base64 part":           part("Content-Transfer-Encoding: Base64", wrapped),
		"a quoted-printable part": part("Content-Transfer-Encoding: quoted-printable", "=23"+cloudConfig[1:]),
		"a binary part":           part("Content-Type: application/gzip", sample.Gzip(cloudConfig)),
		"a part typed as script":  part("Content-Type: text/x-shellscript", cloudConfig),
		"a folded MIME header":    "Content-Type:\n multipart/mixed; boundary=B\n\n--B\n\n" + cloudConfig + "\n--B--\n",
		"an archive":              archiveOf(cloudConfig),
		"a late heading":          "# Ours.\n---\n" + archiveOf(cloudConfig),
		"a !!binary entry":        archiveOf() + "- content: !!binary " + inBase64(sample.Gzip(cloudConfig)),
	} {
		t.Run(name, func(t *testing.T) {
			parts := partsOf(t, text)
			require.Len(t, parts, 1)
			assert.Equal(t, cloudConfig, parts[0].Text)
			assert.Equal(t, CloudConfig, parts[0].Type)
		})
	}
}

func TestPartsAreNumberedWithTheScriptsBetweenThem(t *testing.T) {
	inner := sample.Multipart("inner", "\n"+script, "\n"+archiveOf(script, section))
	parts := partsOf(t, sample.Multipart("outer", "\n"+section, "\n"+script, inner))

	require.Len(t, parts, 2)
	assert.Equal(t, "part 1", parts[0].Place)
	assert.Equal(t, "part 3.2.2", parts[1].Place)
	for _, part := range parts {
		assert.True(t, part.Nested)
		assert.True(t, part.Shared)
	}
}

func TestTheKeysOfAnArchiveEntryAreItsHeader(t *testing.T) {
	parts := partsOf(t, archiveOf()+"- type: text/jinja2\n  merge_type: dict()\n  content: "+strconv.Quote(section))

	require.Len(t, parts, 1)
	assert.True(t, parts[0].Template)
	want := textproto.MIMEHeader{"Content-Type": {"text/jinja2"}, "Type": {"text/jinja2"}, "Merge-Type": {"dict()"}}
	assert.Equal(t, want, parts[0].Header)
}

func TestScriptsAndOtherProgramsMistakesGiveNoPart(t *testing.T) {
	for _, text := range []string{
		script,
		"#cloud-boothook\n" + section,
		"#upstart-job\n" + section,
		"<PowerShell>\n" + section,
		"## template: jinja\n" + script,
		sample.Multipart("B", "Content-Type: text/x-shellscript\n\n"+section),
		sample.Multipart("B", "Content-Type: text/x-shellscript-per-boot\n\n"+cloudConfig),
		"MIME-Version: 1.0\nbroken\n",
		archiveOf() + "- 'unclosed\n",
	} {
		assert.Empty(t, partsOf(t, text), text)
	}
}

func TestAMistakeThatMayHideSettingsIsNamed(t *testing.T) {
	const secret = "wgjoin: {token: hunter2}"
	badBase64 := "Content-Transfer-Encoding: base64\n\n" + secret
	badArchive := archiveOf() + "- '" + secret + "\n"
	for text, want := range map[string]string{
		"\x1f\x8bjunk":                                "starts as gzip",
		sample.Gzip(secret)[:20]:                      "starts as gzip",
		"MIME-Version: 1.0\n" + secret + "\nbroken\n": "MIME header is malformed",
		"Content-Type: multipart/mixed\n\n" + secret:  "parts cannot be told apart",
		sample.Multipart("B", "\n"+script, badBase64): "MIME part 2 cannot be decoded",

		badArchive:                             "the archive is not valid YAML",
		sample.Multipart("B", "\n"+badArchive): "the archive in part 1 is not valid YAML",

		archiveOf() + "{% if a %}\n- |\n  " + secret + "\n{% endif %}\n": "nothing renders",
		archiveOf() + "- content:\n    " + secret:                        "write `content: |`",
		archiveOf() + "- " + secret:                                      "write `content: |`",
	} {
		_, err := Parts([]byte(text))
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestInputPastALimitIsRefusedUnderTheMemoryCap(t *testing.T) {
	// nest wraps a section in more layers than are allowed.
	nest := func(wrap func(text string) string) string {
		text := section
		for range MaxDepth + 2 {
			text = wrap(text)
		}
		return text
	}
	inMIME := func(text string) string { return sample.Multipart(fmt.Sprintf("B%dx", len(text)), text) }
	inArchive := func(text string) string { return archiveOf(text) }
	manyParts := func(n int, part string) string { return sample.Multipart("B", slices.Repeat([]string{part}, n)...) }
	manyEntries := func(n int) string { return archiveOf(section) + strings.Repeat("- a\n", n) }
	bulkyArchive := "\n" + archiveOf() + "- {a: [" + strings.Repeat("b,", 49_000) + "]}"

	for name, c := range map[string]struct{ text, want string }{
		"gzip expansion":  {text: sample.GzipBomb("", 64<<20), want: "unpack to 2 MiB"},
		"gzip layers":     {text: nest(sample.Gzip), want: "10 layers"},
		"MIME depth":      {text: nest(inMIME), want: "10 layers"},
		"MIME parts":      {text: manyParts(100_000, "\n"), want: "200 parts"},
		"archive depth":   {text: nest(inArchive), want: "10 layers"},
		"archive entries": {text: manyEntries(40_000), want: "200 parts"},
		"archive marks":   {text: manyEntries(60_000), want: "50000 YAML marks"},
		"many archives":   {text: manyParts(15, bulkyArchive), want: "100000 YAML marks"},
		"archive aliases": {text: archiveOf(section) + "- &a [*a]\n", want: "aliases expand past"},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			allocated := sample.Allocated(func() { _, err = Parts([]byte(c.text)) })
			assert.Less(t, allocated, uint64(sample.MemoryCap))
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestUnpackSaysWhetherAFileWasPacked(t *testing.T) {
	plain, packed, err := Unpack([]byte(script))
	require.NoError(t, err)
	assert.False(t, packed)
	assert.Equal(t, script, string(plain))

	plain, packed, err = Unpack([]byte(sample.GzipBomb(script, 128<<10)))
	require.NoError(t, err)
	assert.True(t, packed)
	assert.Equal(t, script+strings.Repeat(" ", 128<<10), string(plain))
}

func TestAFileHasTheTypeOfItsLongestHeading(t *testing.T) {
	for text, want := range map[string]Type{
		"#cloud-config":           CloudConfig,
		"\n #Cloud-Config\n":      CloudConfig,
		"#cloud-config-archive":   Archive,
		"#cloud-config-jsonp":     JSONPatch,
		"#include":                Include,
		"#include-once":           IncludeOnce,
		"#!/bin/sh":               Script,
		"##Template:\tJinja\n#!":  Jinja,
		"## template: basic\n#!":  "",
		"# cloud-config":          "",
		"# Note\n#cloud-config\n": "",
	} {
		assert.Equal(t, want, TypeOf(text), text)
	}
}

func TestTheSectionsKeyIsFoundInAnyCaseAndQuotes(t *testing.T) {
	for line, want := range map[string]bool{
		"wgjoin:":      true,
		"WGJoin \t: a": true,
		`"wgjoin": {}`: true,
		"'wgjoin':":    true,
		" wgjoin:":     false,
		"wgjoin":       false,
		"wgjoin-hub:":  false,
		"# wgjoin:":    false,
	} {
		assert.Equal(t, want, HasSection("a: 1\n"+line+"\n"), line)
	}
	assert.True(t, HasSectionAtAnyIndent("a:\n \twgjoin:"))
}
