package cloudinit

import (
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/settings/userdata"
)

const theirs = "#cloud-config\nwgjoin:\n  node-label: [team=b]\n"

func render(t require.TestingT, data []byte) (Options, string) {
	part, err := ReadPart("own.yaml", data)
	require.NoError(t, err)
	o := Options{Format: MIME, Labels: []string{"pool=a"}, Parts: []Part{part}}
	text, err := o.Render(report.HubAccess{Hub: "vps.test", Fingerprint: "sha256:ab"})
	require.NoError(t, err)
	return o, text
}

// included returns the second part as a MIME reader sees it.
func included(t require.TestingT, data []byte) (mediaType, body string) {
	_, text := render(t, data)
	message, err := mail.ReadMessage(strings.NewReader(text))
	require.NoError(t, err)
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	require.NoError(t, err)
	reader := multipart.NewReader(message.Body, params["boundary"])
	_, err = reader.NextPart()
	require.NoError(t, err)
	part, err := reader.NextPart()
	require.NoError(t, err)
	content := io.Reader(part)
	if part.Header.Get("Content-Transfer-Encoding") == "base64" {
		content = base64.NewDecoder(base64.StdEncoding, part)
	}
	data, err = io.ReadAll(content)
	require.NoError(t, err)
	mediaType, _, _ = strings.Cut(part.Header.Get("Content-Type"), ";")
	return mediaType, string(data)
}

func TestEachKindOfFileGetsCloudInitsTypeForIt(t *testing.T) {
	for text, want := range map[string]string{
		"#cloud-config\na: 1\n":                "text/cloud-config",
		"#Cloud-Config-Archive\n- a\n":         "text/cloud-config-archive",
		"#cloud-config-jsonp\n[]\n":            "text/cloud-config-jsonp",
		"#include\nhttps://a.test\n":           "text/x-include-url",
		"#include-once\nhttps://a.test\n":      "text/x-include-once-url",
		"\t#!/bin/sh\n":                        "text/x-shellscript",
		"#cloud-boothook\n#!/bin/sh\n":         "text/cloud-boothook",
		"#part-handler\n":                      "text/part-handler",
		"## Template: Jinja\n#cloud-config\n":  "text/jinja2",
		"text/x-shellscript-per-boot\n":        "text/x-shellscript-per-boot",
		sample.Multipart("B", "\n#!/bin/sh\n"): "multipart/mixed",
	} {
		variants := sample.Saved(text)
		variants["gzip"] = []byte(sample.Gzip(text))
		for variant, data := range variants {
			mediaType, _ := included(t, data)
			assert.Equal(t, want, mediaType, "%s: %s", variant, text)
		}
	}
}

func TestAScriptArrivesAsItWasInUserDataThatIsASCII(t *testing.T) {
	sample.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		script := "#!/bin/sh\n" + rapid.StringMatching(`[ -~\né日]{0,200}`).Draw(t, "script")
		_, body := included(t, []byte(script))
		assert.Equal(t, script, body)
		_, text := render(t, []byte(script))
		assert.Regexp(t, `^[ -~\n]*$`, text)
	})
}

func TestAWorkerReadsOurLabelsAndThoseOfAnyKindOfFile(t *testing.T) {
	large := sample.Gzip(theirs + strings.Repeat("# It fits only when it is packed.\n", 1000))
	for _, file := range []string{
		theirs, theirs + "# é\n", large, base64.StdEncoding.EncodeToString([]byte(large)),
		sample.Multipart("B", "\n"+theirs), sample.Gzip(sample.Multipart("B", "\n"+theirs)),
		"MIME-Version: 1.0\nContent-Type: text/cloud-config\n\n" + theirs,
		"#cloud-config-archive\n- 'wgjoin: {node-label: team=b}'\n",
	} {
		_, text := render(t, []byte(file))
		document := settings.ParseUserData([]byte(text))
		assert.Empty(t, document.Problems)
		assert.Equal(t, []string{"pool=a", "team=b"}, document.Layer[settings.NodeLabel].Items, text)
	}
}

func TestAFileThatCloudInitCannotUseIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "cloud-init would ignore it",
		"packages: [jq]\n":            "cloud-init would ignore it",
		"#!/bin/sh\necho \xe9\n":      "save it as UTF-8",
		"\x1f\x8bjunk":                "does not unpack",
		"MIME-Version: 1.0\nbroken\n": "malformed MIME header",
		"## template: jinja\n#cloud-config-archive\n": "is a template of something other",
		sample.GzipBomb("#!", 64<<20):                 "past a limit",
	} {
		_, err := ReadPart("f", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestReviewRefusesAndWarnsAsAWorkerWill(t *testing.T) {
	review := func(file string) ([]string, error) {
		o, text := render(t, []byte(file))
		return o.Review(text, func(settings.Layer) fault.Problems { return nil })
	}
	_, err := review(theirs + "  lables: a\n")
	require.ErrorContains(t, err, "unknown setting")
	require.ErrorContains(t, err, "part 2 is own.yaml")
	for file, want := range map[string]string{
		strings.Replace(theirs, "team", "pool", 1): `"pool=b" contradicts`,
		theirs + "  hub: other.test\n":             "hub (user data, part 2, line 4)",
		"#include\nhttps://a.test\n":               "does not fetch #include",
	} {
		warnings, err := review(file)
		require.NoError(t, err)
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], want)
		assert.Contains(t, warnings[0], "part 2 is own.yaml")
	}
}

func FuzzReadPart(f *testing.F) {
	for _, text := range []string{theirs, sample.Gzip(theirs), sample.Multipart("B", "\n"+theirs), "#!é"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if part, err := ReadPart("f", data); err == nil {
			document := settings.ParseUserData([]byte(multipartMessage("wgjoin: {hub: vps.test}", []Part{part})))
			assert.Equal(t, "vps.test", document.Layer[settings.Hub].Text())
		}
	})
}

func TestAMIMEFileGoesInWithNothingThatCloudInitWouldGarble(t *testing.T) {
	const config = "#cloud-config\n# größer\nwgjoin:\n  node-label: [team=b]\n"
	inner := "Content-Type: multipart/mixed; boundary=in\n\n--in\nContent-Type: text/cloud-config; charset=us-ascii\n" +
		"Content-Transfer-Encoding: 8bit\nMerge-Type: list(append)\n\n" + config + "\n--in--"
	file := "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=out\n\n" +
		"--out\nContent-Type: text/x-shellscript\n\n#!/bin/sh\necho plain\n--out\n" + inner + "\n--out--\n"
	_, text := render(t, []byte(file))
	assert.True(t, isASCII(text), text)
	assert.Contains(t, text, "#!/bin/sh\necho plain\n")
	parts, err := userdata.Parts([]byte(text))
	require.NoError(t, err)
	require.Len(t, parts, 2)
	assert.Equal(t, config, parts[1].Text)
	assert.Equal(t, "list(append)", parts[1].Header.Get("Merge-Type"))
}
