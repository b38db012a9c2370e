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

func readableForms() map[string]string {
	script := "#!/bin/sh\ncat <<EOF\nwgjoin:\n  nonsense: 1\nEOF\n"
	entries := "- type: text/x-shellscript\n  content: " + blockScalar(script) +
		"- type: text/cloud-config\n  content: " + blockScalar(ours)
	server, labels, _ := strings.Cut(ours, "  node-label")
	labels = "  node-label" + labels
	return map[string]string{
		"archive":                 archiveHeading + entries,
		"archive after a comment": "# Ours.\n---\n" + archiveHeading + entries,
		"archive in upper case":   strings.ToUpper(archiveHeading) + entries,
		"archive of texts": archiveHeading + "- " + blockScalar(script) +
			"- " + blockScalar("#cloud-config\n"+ours),
		"archive without types": archiveHeading + "- 7\n- content: " + blockScalar(script) +
			"- content: " + blockScalar(ours),
		"archive as JSON":         archiveHeading + `[{"content": ` + strconv.Quote(ours) + "}]\n",
		"archive, binary":         archiveHeading + "- content: !!binary " + inBase64(sample.Gzip(ours)) + "\n",
		"archive in an archive":   archiveHeading + "- " + blockScalar(archiveHeading+entries),
		"MIME in an archive":      archiveHeading + "- " + blockScalar(sample.Multipart("B", "\n"+ours)),
		"archive by its type":     sample.Multipart("B", typedPart("text/cloud-config-archive", entries)),
		"archive by its heading":  sample.Multipart("B", typedPart("text/plain", archiveHeading+entries)),
		"archive that is no list": archiveHeading + ours,
		"typed as a script":       sample.Multipart("B", typedPart("text/x-shellscript", "#cloud-config\n"+ours)),
		"beside a script template": sample.Multipart("B", "\n"+ours,
			"\n## template: jinja\n"+strings.Replace(script, "cat", "{% if a %}cat", 1)+"{% endif %}"),
		"beside others' patch": sample.Multipart("B", "\n"+ours,
			"\n#cloud-config-jsonp\n"+`[{"op": "add", "path": "/runcmd/-", "value": "/bin/wgjoin"}]`),
		"a block after ours": jinjaHeading + ours +
			"{% if a %}\nruncmd:\n  - a\n{% else %}\nruncmd:\n  - b\n{% endif %}\n",
		"a loop before ours": jinjaHeading + "users:\n{%- for u in users %}\n  - {{ u }}\n{%- endfor %}\n" + ours,
		"a block in a value": jinjaHeading + "fqdn: {% if a %}b{% endif %}\n" + ours + "x: '{% if a %}b{% endif %}'\n",
		"a block in a file": jinjaHeading + ours + "write_files:\n  - content: |\n{% if a %}\n      wgjoin:\n" +
			"        hub: {{ hub }}\n{% endif %}\n",
		"a comment in ours":   jinjaHeading + server + "{# why\nnot #}\n" + labels,
		"a set in ours":       jinjaHeading + server + "{% set a = 1 %}\n" + labels,
		"a raw block":         jinjaHeading + "a: {% raw %}'{% if {{ {#'{% endraw %}\n" + ours + "b: '#} }}'\n",
		"shell that looks it": jinjaHeading + "runcmd:\n  - echo ${#a}\n" + ours,
		"an undeclared block": "#cloud-config\n" + ours + "{% if a %}\nhostname: b\n{% endif %}\n",
		"flow over many lines": jinjaHeading + "{% if a %}\nb: 1\n{% endif %}\n" +
			"wgjoin: {\n  server: 'https://10.207.0.1:6443',\n  node-label: [a=1, b=2]\n}\n",
	}
}

func TestArchivesAndTemplatesGiveTheSameSettingsWithoutAWarning(t *testing.T) {
	for name, text := range readableForms() {
		variants := sample.Saved(text)
		variants["as it is"] = []byte(text)
		variants["gzip"] = []byte(sample.Gzip(text))
		for variant, data := range variants {
			document := ParseUserData(data)
			assert.Empty(t, document.Problems, "%s, %s", name, variant)
			assert.Empty(t, document.Warnings, "%s, %s", name, variant)
			assert.Equal(t, ourValues, valuesOf(document.Layer), "%s, %s", name, variant)
			assert.True(t, document.Shared, name)
		}
	}
	assert.False(t, ParseUserData([]byte(archiveHeading+"- "+blockScalar(ours))).Alone)
}

func TestUserDataThatWouldLoseSettingsIsRefused(t *testing.T) {
	const (
		taint   = "  node-taint: [hunter2:NoSchedule]\n"
		inBlock = "wgjoin does not render Jinja, so some would be lost"
	)
	template := func(pieces ...string) string { return jinjaHeading + strings.Join(pieces, "") }
	archive := func(entries ...string) string {
		text := archiveHeading
		for _, entry := range entries {
			text += "- " + blockScalar(entry)
		}
		return text
	}

	for text, want := range map[string]string{
		template(ours, "{% if a %}\n", taint, "{% endif %}\n"):                        "line 6: a Jinja block",
		template(ours, "  {%- if a -%}\n", taint, "  {%- endif -%}\n"):                inBlock,
		template(ours, "# {% if a %}\n", taint, "# {% endif %}\n"):                    inBlock,
		template("{% if a %}\n", ours, "{% else %}\n", ours, "{% endif %}\n"):         "line 3: a Jinja block",
		template("{% if a %}\nb: 1\n{% else %}\n", ours, "{% endif %}\n"):             inBlock,
		template("{% if\n  a %}wgjoin: {hub: b}{% endif %}\n"):                        inBlock,
		template("{% if a %}\n  wgjoin: {hub: b}\n{% endif %}\n"):                     inBlock,
		template(ours, "  node-name: '{% if a %}b{% else %}c{% endif %}'\n"):          inBlock,
		template(ours, "  k3s-arg:\n{% for a in b %}\n    - {{ a }}\n{% endfor %}\n"): inBlock,
		template(ours, "{% if a %}\nb: 1\n{% else %}\n", taint, "{% endif %}\n"):      inBlock,
		template(ours, "{{ more }}\n", taint):                                         inBlock,
		template("{% macro m() %}\n", ours, "{% endmacro %}\n"):                       inBlock,
		template("{% if a %}\nb: 1\n{% endif %}\n", ours, ours):                       "is given twice",

		"#cloud-config\n" + ours + "{% if a %}\n" + taint + "{% endif %}\n": inBlock,
		"#cloud-config\n" + ours + "%{ if a }\n" + taint + "%{ endif }\n":   "line 5: is no YAML",

		archive(template(ours, "{% if a %}\n", taint, "{% endif %}\n")):               "part 1, line 6: a Jinja",
		archive(ours, "merge_how: append\nwgjoin: {hub: a}"):                          "not a merge rule",
		archive(ours, template("{% if a %}\nmerge_how: dict()\n{% endif %}\n", ours)): "depends on Jinja",
	} {
		err := ParseUserData([]byte(text)).Problems.Err()
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEachPlaceWhereSettingsMayBeHiddenIsNamed(t *testing.T) {
	const url = "https://config.test/a?signature=hunter2\n"
	for part, want := range map[string]string{
		"\n#cloud-config\n- " + blockScalar(ours):            "make #cloud-config-archive its first",
		"\n#include\n" + url:                                 "does not fetch #include",
		"\n#INCLUDE-ONCE " + url:                             "does not fetch #include",
		typedPart("text/x-include-url", url):                 "does not fetch #include",
		"\n" + archiveHeading + "- '#include " + url + "  '": "does not fetch #include",
		"\n" + jinjaHeading + "{{ more }}\n":                 "settings may be in what line 3 prints",
		"\n" + jinjaHeading + "{% include 'a' %}\n":          "settings may be in what line 3 prints",
		"\n" + jinjaHeading + "{#\n" + ours + "#}\n":         "stands in a Jinja comment",
		"\n#cloud-config-jsonp\n" + `[{"op": "add", "path": "/wgjoin/token", "value": "hunter2"}]`: "does not apply",
		typedPart("text/cloud-config-jsonp", `[{"op": "replace", "path": "", "value": {}}]`):       "does not apply",
	} {
		document := ParseUserData([]byte(sample.Multipart("B", "\n"+ours, part)))
		assert.Equal(t, ourValues, validValues(t, document), part)
		require.ErrorContains(t, document.Unread.Err(), want, part)
		assert.Equal(t, []string{document.Unread[0].String()}, document.Warnings)
		assert.Contains(t, document.Warnings[0], "user data, part 2")
		assert.NotContains(t, document.Warnings[0], "hunter2")
	}
	assert.Empty(t, ParseUserData([]byte("#include\n# nothing yet\n")).Unread)
}

func TestWhatHasNoEffectIsNamedInAWarning(t *testing.T) {
	const template = jinjaHeading + ours
	for text, want := range map[string]string{
		template + "  node-name: '{{ v1.instance_id }}'\n":         "the {{...}} in line 6 stays unfilled",
		template + "{% if a %}\nb: 1\n{% endif %}\nnode-name: c\n": "node-name (user data, line 9): stands beside",

		"#cloud-config\nlaunch-index: 1\n" + ours:                             "does not go by launch-index",
		archiveHeading + "- launch-index: 1\n  content: " + blockScalar(ours): "does not go by launch-index",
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
		before := rapid.SliceOfN(theirs, 0, 3).Draw(t, "before")
		after := rapid.SliceOfN(theirs, 0, 3).Draw(t, "after")
		pieces := slices.Concat(before, slices.Collect(strings.Lines(ours)), after)
		from := rapid.IntRange(0, len(pieces)-1).Draw(t, "from")
		to := rapid.IntRange(from+1, len(pieces)).Draw(t, "to")
		word := rapid.SampledFrom([]string{"if", "for", "with"}).Draw(t, "word")
		pieces = slices.Insert(pieces, to, "{% end"+word+" %}\n")
		pieces = slices.Insert(pieces, from, "{% "+word+" x %}\n")

		document := ParseUserData([]byte(jinjaHeading + strings.Join(pieces, "")))
		blockHoldsOurs := from < len(before)+strings.Count(ours, "\n") && to > len(before)
		if blockHoldsOurs {
			require.ErrorContains(t, document.Problems.Err(), "a Jinja block")
		} else {
			assert.Equal(t, ourValues, validValues(t, document))
		}
	})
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
