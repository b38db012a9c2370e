package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const (
	archive = "#cloud-config-archive\n"
	jinja   = "## template: jinja\n#cloud-config\n"
)

func block(text string) string { return "|\n    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n" }

func typed(mediaType, text string) string { return "Content-Type: " + mediaType + "\n\n" + text }

func readableForms() map[string]string {
	script := "#!/bin/sh\ncat <<EOF\nwgjoin:\n  nonsense: 1\nEOF\n"
	entries := "- type: text/x-shellscript\n  content: " + block(script) +
		"- type: text/cloud-config\n  content: " + block(ours)
	server, labels, _ := strings.Cut(ours, "  node-label")
	labels = "  node-label" + labels
	return map[string]string{
		"archive":                 archive + entries,
		"archive after a comment": "# Ours.\n---\n" + archive + entries,
		"archive in upper case":   strings.ToUpper(archive) + entries,
		"archive of texts":        archive + "- " + block(script) + "- " + block("#cloud-config\n"+ours),
		"archive without types":   archive + "- 7\n- content: " + block(script) + "- content: " + block(ours),
		"archive as JSON":         archive + `[{"content": ` + strconv.Quote(ours) + "}]\n",
		"archive, binary":         archive + "- content: !!binary " + encoded(sample.Gzip(ours)) + "\n",
		"archive in an archive":   archive + "- " + block(archive+entries),
		"MIME in an archive":      archive + "- " + block(sample.Multipart("B", "\n"+ours)),
		"archive by its type":     sample.Multipart("B", typed("text/cloud-config-archive", entries)),
		"archive by its heading":  sample.Multipart("B", typed("text/plain", archive+entries)),
		"archive that is no list": archive + ours,
		"typed as a script":       sample.Multipart("B", typed("text/x-shellscript", "#cloud-config\n"+ours)),
		"beside a script template": sample.Multipart("B", "\n"+ours,
			"\n## template: jinja\n"+strings.Replace(script, "cat", "{% if a %}cat", 1)+"{% endif %}"),
		"beside others' patch": sample.Multipart("B", "\n"+ours,
			"\n#cloud-config-jsonp\n"+`[{"op": "add", "path": "/runcmd/-", "value": "/bin/wgjoin"}]`),
		"a block after ours": jinja + ours + "{% if a %}\nruncmd:\n  - a\n{% else %}\nruncmd:\n  - b\n{% endif %}\n",
		"a loop before ours": jinja + "users:\n{%- for u in users %}\n  - {{ u }}\n{%- endfor %}\n" + ours,
		"a block in a value": jinja + "fqdn: {% if a %}b{% endif %}\n" + ours + "x: '{% if a %}b{% endif %}'\n",
		"a block in a file": jinja + ours + "write_files:\n  - content: |\n{% if a %}\n      wgjoin:\n" +
			"        hub: {{ hub }}\n{% endif %}\n",
		"a comment in ours":   jinja + server + "{# why\nnot #}\n" + labels,
		"a set in ours":       jinja + server + "{% set a = 1 %}\n" + labels,
		"a raw block":         jinja + "a: {% raw %}'{% if {{ {#'{% endraw %}\n" + ours + "b: '#} }}'\n",
		"shell that looks it": jinja + "runcmd:\n  - echo ${#a}\n" + ours,
		"an undeclared block": "#cloud-config\n" + ours + "{% if a %}\nhostname: b\n{% endif %}\n",
		"flow over many lines": jinja + "{% if a %}\nb: 1\n{% endif %}\n" +
			"wgjoin: {\n  server: 'https://10.207.0.1:6443',\n  node-label: [a=1, b=2]\n}\n",
	}
}

func TestArchivesAndTemplatesGiveTheSameSettingsWithoutAWarning(t *testing.T) {
	for name, text := range readableForms() {
		variants := sample.Saved(text)
		variants["as it is"], variants["gzip"] = []byte(text), []byte(sample.Gzip(text))
		for variant, data := range variants {
			document := ParseUserData(data)
			assert.Empty(t, document.Problems, "%s, %s", name, variant)
			assert.Empty(t, document.Warnings, "%s, %s", name, variant)
			assert.Equal(t, ourValues, plain(document.Layer), "%s, %s", name, variant)
			assert.True(t, document.Shared, name)
		}
	}
	assert.False(t, ParseUserData([]byte(archive+"- "+block(ours))).Alone)
}

func TestUserDataThatWouldLoseSettingsIsRefused(t *testing.T) {
	const taint, hidden = "  node-taint: [hunter2:NoSchedule]\n", "wgjoin does not render Jinja, so some would be lost"
	for text, want := range map[string]string{
		jinja + ours + "{% if a %}\n" + taint + "{% endif %}\n":                            "line 6: a Jinja block",
		jinja + ours + "  {%- if a -%}\n" + taint + "  {%- endif -%}\n":                    hidden,
		jinja + ours + "# {% if a %}\n" + taint + "# {% endif %}\n":                        hidden,
		jinja + "{% if a %}\n" + ours + "{% else %}\n" + ours + "{% endif %}\n":            "line 3: a Jinja block",
		jinja + "{% if a %}\nb: 1\n{% else %}\n" + ours + "{% endif %}\n":                  hidden,
		jinja + "{% if\n  a %}wgjoin: {hub: b}{% endif %}\n":                               hidden,
		jinja + "{% if a %}\n  wgjoin: {hub: b}\n{% endif %}\n":                            hidden,
		jinja + ours + "  node-name: '{% if a %}b{% else %}c{% endif %}'\n":                hidden,
		jinja + ours + "  k3s-arg:\n{% for a in b %}\n    - {{ a }}\n{% endfor %}\n":       hidden,
		jinja + ours + "{% if a %}\nb: 1\n{% else %}\n" + taint + "{% endif %}\n":          hidden,
		jinja + ours + "{{ more }}\n" + taint:                                              hidden,
		jinja + "{% macro m() %}\n" + ours + "{% endmacro %}\n":                            hidden,
		jinja + "{% if a %}\nb: 1\n{% endif %}\n" + ours + ours:                            "is given twice",
		"#cloud-config\n" + ours + "{% if a %}\n" + taint + "{% endif %}\n":                hidden,
		"#cloud-config\n" + ours + "%{ if a }\n" + taint + "%{ endif }\n":                  "line 5: is no YAML",
		archive + "- " + block(jinja+ours+"{% if a %}\n"+taint+"{% endif %}\n"):            "part 1, line 6: a Jinja",
		archive + "{% if a %}\n- " + block(ours) + "{% endif %}\n":                         "nothing renders",
		archive + "- content:\n    wgjoin: {token: hunter2}\n":                             "write `content: |`",
		archive + "- wgjoin: {token: hunter2}\n":                                           "write `content: |`",
		archive + "- 'wgjoin: {token: hunter2}\n":                                          "archive is not valid YAML",
		archive + "- " + block(ours) + "- " + block("merge_how: append\nwgjoin: {hub: a}"): "not a merge rule",
		archive + "- " + block(ours) + "- " +
			block(jinja+"{% if a %}\nmerge_how: dict()\n{% endif %}\n"+ours): "depends on Jinja",
	} {
		err := ParseUserData([]byte(text)).Problems.Err()
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEachPlaceWhereSettingsMayBeHiddenIsNamed(t *testing.T) {
	const url = "https://config.test/a?signature=hunter2\n"
	for part, want := range map[string]string{
		"\n#cloud-config\n- " + block(ours):           "make #cloud-config-archive its first",
		"\n#include\n" + url:                          "does not fetch #include",
		"\n#INCLUDE-ONCE " + url:                      "does not fetch #include",
		typed("text/x-include-url", url):              "does not fetch #include",
		"\n" + archive + "- '#include " + url + "  '": "does not fetch #include",
		"\n" + jinja + "{{ more }}\n":                 "settings may be in what line 3 prints",
		"\n" + jinja + "{% include 'a' %}\n":          "settings may be in what line 3 prints",
		"\n" + jinja + "{#\n" + ours + "#}\n":         "stands in a Jinja comment",
		"\n#cloud-config-jsonp\n" + `[{"op": "add", "path": "/wgjoin/token", "value": "hunter2"}]`: "does not apply",
		typed("text/cloud-config-jsonp", `[{"op": "replace", "path": "", "value": {}}]`):           "does not apply",
	} {
		document := ParseUserData([]byte(sample.Multipart("B", "\n"+ours, part)))
		assert.Equal(t, ourValues, clean(t, document), part)
		require.ErrorContains(t, document.Unread.Err(), want, part)
		assert.Equal(t, []string{document.Unread[0].String()}, document.Warnings)
		assert.Contains(t, document.Warnings[0], "user data, part 2")
		assert.NotContains(t, document.Warnings[0], "hunter2")
	}
	assert.Empty(t, ParseUserData([]byte("#include\n# nothing yet\n")).Unread)
}

func TestWhatHasNoEffectIsNamedInAWarning(t *testing.T) {
	for text, want := range map[string]string{
		jinja + ours + "  node-name: '{{ v1.instance_id }}'\n":         "the {{...}} in line 6 stays unfilled",
		jinja + ours + "{% if a %}\nb: 1\n{% endif %}\nnode-name: c\n": "node-name (user data, line 9): stands beside",
		"#cloud-config\nlaunch-index: 1\n" + ours:                      "does not go by launch-index",
		archive + "- launch-index: 1\n  content: " + block(ours):       "does not go by launch-index",
	} {
		document := ParseUserData([]byte(text))
		assert.Empty(t, document.Problems, text)
		require.Len(t, document.Warnings, 1, text)
		assert.Contains(t, document.Warnings[0], want)
	}
}

func TestABlockIsRefusedExactlyWhereItHoldsALineOfOurs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		theirs := rapid.SampledFrom([]string{"a: 1\n", "b:\n  - {{ c }}\n", "# note\n", "\n", "{# note #}\n"})
		before, after := rapid.SliceOfN(theirs, 0, 3).Draw(t, "before"), rapid.SliceOfN(theirs, 0, 3).Draw(t, "after")
		pieces := slices.Concat(before, slices.Collect(strings.Lines(ours)), after)
		from := rapid.IntRange(0, len(pieces)-1).Draw(t, "from")
		to := rapid.IntRange(from+1, len(pieces)).Draw(t, "to")
		word := rapid.SampledFrom([]string{"if", "for", "with"}).Draw(t, "word")
		pieces = slices.Insert(slices.Insert(pieces, to, "{% end"+word+" %}\n"), from, "{% "+word+" x %}\n")
		document := ParseUserData([]byte(jinja + strings.Join(pieces, "")))
		if from < len(before)+strings.Count(ours, "\n") && to > len(before) {
			require.ErrorContains(t, document.Problems.Err(), "a Jinja block")
		} else {
			assert.Equal(t, ourValues, clean(t, document))
		}
	})
}

func TestArchivesTemplatesAndMergesKeepTheLimits(t *testing.T) {
	nested := ours
	for range 12 {
		nested = archive + "- " + block(nested)
	}
	appended := func(n int, section string) string {
		return sample.Multipart("B", slices.Repeat([]string{"Merge-Type: list(append)+str(append)+" +
			"dict(recurse_list,recurse_str)\n\nwgjoin:\n  " + section}, n)...)
	}
	bulky := "\n" + archive + "- {a: [" + strings.Repeat("b,", 49_000) + "]}"
	const open, hidden = "{% if a %}\n", "a Jinja block"
	for name, c := range map[string][2]string{
		"entries":         {archive + strings.Repeat("- a\n", 40_000), "200 parts"},
		"archive depth":   {nested, "10 layers"},
		"archive marks":   {archive + strings.Repeat("- a\n", 60_000) + "- " + block(ours), "50000 YAML marks"},
		"many archives":   {sample.Multipart("B", slices.Repeat([]string{bulky}, 15)...), "100000 YAML marks"},
		"archive aliases": {archive + "- &a [*a]\n- " + block(ours), "aliases expand past"},
		"sections":        {strings.Repeat("---\nwgjoin: {hub: a}\n", 5000), "limit of 200 sections"},
		"merged items":    {appended(190, "k3s-arg: ["+strings.Repeat("a,", 300)+"]"), "once merged"},
		"merged text":     {appended(190, "token: "+strings.Repeat("a", 4000)), "once merged"},
		"open blocks":     {jinja + strings.Repeat(open, 90_000) + ours, hidden},
		"unclosed tags":   {jinja + open + strings.Repeat("{{ {# ", 170_000) + "\n" + ours, hidden},
		"expressions":     {jinja + open + strings.Repeat("{{}}", 250_000) + "\n" + ours, hidden},
	} {
		var err error
		allocated := sample.Allocated(func() { err = ParseUserData([]byte(c[0])).Problems.Err() })
		assert.Less(t, allocated, uint64(sample.MemoryCap), name)
		assert.ErrorContains(t, err, c[1], name)
	}
}

func FuzzUserData(f *testing.F) {
	for _, text := range readableForms() {
		f.Add(text, "list(append)+dict(recurse_list)")
	}
	f.Fuzz(func(t *testing.T, text, rule string) {
		const boundary = "fuzz-boundary"
		if strings.Contains(text+rule, boundary) {
			return
		}
		part := fmt.Sprintf("Merge-Type: %s\n\n%s", rule, text)
		document := ParseUserData([]byte(sample.Multipart(boundary, ownPart, "\n"+ours, part)))
		if len(document.Problems) == 0 {
			assert.Equal(t, "vps.test", document.Layer[Hub].Text())
			assert.Contains(t, document.Layer[NodeLabel].Items, "pool=a")
		}
	})
}
