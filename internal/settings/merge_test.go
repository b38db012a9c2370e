package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

const (
	appendRule = "list(append)+dict(no_replace,recurse_list)+str()"
	ownPart    = "Content-Type: application/x-wgjoin+yaml\n\n" +
		"wgjoin: {hub: vps.test, invite: hunter2, node-label: [pool=a], node-taint: ['gpu=a:NoSchedule']}"
)

func cloudConfigPart(rule, section string) string {
	return "Content-Type: text/cloud-config\nMerge-Type: " + rule + "\n\n#cloud-config\nwgjoin: " + section
}

func parseParts(each ...string) Document {
	return ParseUserData([]byte(sample.Multipart("B", each...)))
}

// The values are those that cloud-init 22.4.2 merges these parts to.
func TestSectionsAreMergedAsCloudInitMergesThem(t *testing.T) {
	const (
		first  = "{hub: a, node-label: [a=1, b=1], cloud: aws}"
		second = "{hub: b, node-label: [c=1], node-name: m}"
	)
	both := func(hub string, labels ...string) values {
		return values{Hub: {hub}, NodeLabel: labels, Cloud: {"aws"}, NodeName: {"m"}}
	}
	later := values{Hub: {"b"}, NodeLabel: {"c=1"}, NodeName: {"m"}}
	for rule, want := range map[string]values{
		"": later,
		"list(append)+dict(replace,recurse_list)": later,
		appendRule:                            both("a", "a=1", "b=1", "c=1"),
		"LIST(prepend) + Dict(Recurse-Array)": both("a", "c=1", "a=1", "b=1"),
		"list()+dict(recurse_list)":           both("a", "c=1", "b=1"),
		"list(no_replace)+dict(recurse_list)": both("a", "a=1", "b=1"),
		"list(append)+dict()":                 both("a", "a=1", "b=1"),
		"dict(recurse_list,recurse_str)":      both("a", "a=1", "b=1"),
		"dict(recurse_str)+str()":             both("b", "a=1", "b=1"),
		"dict(recurse_str)+str(append)":       both("ab", "a=1", "b=1"),
		"list(append)":                        {Hub: {"a"}, NodeLabel: {"a=1", "b=1"}, Cloud: {"aws"}},
	} {
		document := parseParts(cloudConfigPart("", first), cloudConfigPart(rule, second))
		assert.Equal(t, want, validValues(t, document), rule)
		assert.NotEmpty(t, document.Warnings, "%s drops something", rule)
	}
}

// mergeTwo returns the values of two sections that are merged under rule.
func mergeTwo(t *testing.T, first, rule, second string) values {
	return validValues(t, parseParts(cloudConfigPart("", first), cloudConfigPart(rule, second)))
}

func TestLabelsInAMappingAreMergedByKey(t *testing.T) {
	merged := mergeTwo(t, "{node-label: {a: 1}}", "dict()", "{node-label: {a: 2, b: 2}}")
	assert.Equal(t, values{NodeLabel: {"a=1", "b=2"}}, merged)
}

func TestANullDeletesASettingOrTheSectionIfTheRuleAllows(t *testing.T) {
	const first = "{hub: a, node-label: [a=1, b=1], cloud: aws}"
	assert.Equal(t, values{Hub: {"a"}, Cloud: {"aws"}}, mergeTwo(t, first, "dict(allow_delete)", "{node-label: null}"))
	assert.Empty(t, mergeTwo(t, first, "dict(allow_delete)", "null"))
}

func TestAListOfHubsIsKeptOrReplacedWhole(t *testing.T) {
	assert.Equal(t, values{Hub: {"a", "b"}}, mergeTwo(t, "{hub: [a, b]}", appendRule, "{hub: [c]}"))
	assert.Equal(t, values{Hub: {"c"}}, mergeTwo(t, "{hub: [a, b]}", "dict(replace)", "{hub: [c]}"))
}

func TestARuleMayBeGivenInEachOfCloudInitsWays(t *testing.T) {
	const (
		first  = "#cloud-config\nwgjoin: {hub: a, node-label: [a=1]}\n"
		second = "wgjoin: {node-label: [b=1]}\n"
	)
	asList := "merge_how:\n- name: list\n  settings: [append]\n- name: dict\n  settings: [no_replace, recurse_list]\n"
	texts := []string{
		archiveHeading + "- " + blockScalar(first) +
			"- Merge-Type: " + appendRule + "\n  content: " + blockScalar(second),
		archiveHeading + "- " + blockScalar(first) + "- " + blockScalar(asList+second),
	}
	for _, part := range []string{
		"Merge-Type: " + appendRule + "\n\n#cloud-config\n",
		"x-merge-type: " + appendRule + "\n\n#cloud-config\n",
		"\n#cloud-config\nmerge_how: " + appendRule + "\n",
		"\n#cloud-config\nmerge_type: '" + appendRule + "'\n",
		"\n#cloud-config\n" + asList,
		"\n#cloud-config\nmerge_how: [[list, append], [dict, recurse_list]]\n",
		"Merge-Type: list(prepend)+dict(recurse_list)\n\n#cloud-config\nmerge_how: list(append)\n",
		"\n" + jinjaHeading + "{% if a %}\nb: 1\n{% endif %}\n" + asList,
	} {
		texts = append(texts, sample.Multipart("B", "\n"+first, part+second))
	}
	for _, text := range texts {
		for variant, data := range sample.Saved(text) {
			document := ParseUserData(data)
			want := values{Hub: {"a"}, NodeLabel: {"a=1", "b=1"}}
			assert.Equal(t, want, validValues(t, document), "%s: %s", variant, text)
			assert.Empty(t, document.Warnings, text)
		}
	}
}

func TestASectionThatNamesNoClusterLeavesTheEarlierOneItsCluster(t *testing.T) {
	document := parseParts(
		cloudConfigPart("", "{hub: a, node-label: [a=1]}"),
		cloudConfigPart("", "{node-label: [b=1]}"),
	)
	assert.Equal(t, values{Hub: {"a"}, NodeLabel: {"b=1"}}, validValues(t, document))
	require.Len(t, document.Warnings, 1)
	assert.Contains(t, document.Warnings[0],
		`node-label (user data, part 1, line 2): "a=1" is replaced by the later section in user data, part 2`)
	assert.Contains(t, document.Warnings[0], "merge_how: "+appendRule)
}

func TestOtherPartsAddToOurOwnAndNeverChangeIt(t *testing.T) {
	theirs := cloudConfigPart("dict(replace)",
		"{hub: other.test, invite-file: /hunter2, node-name: m, hub-fingerprint: b, "+
			"node-label: [pool=b, team=c, pool=a], node-taint: ['gpu=b:NoSchedule', 'gpu:NoExecute']}")
	for _, document := range []Document{parseParts(ownPart, theirs), parseParts(theirs, ownPart)} {
		assert.Equal(t, values{
			Hub:       {"vps.test"},
			Invite:    {"hunter2"},
			NodeName:  {"m"},
			NodeLabel: {"pool=a", "team=c"},
			NodeTaint: {"gpu=a:NoSchedule", "gpu:NoExecute"},
		}, validValues(t, document))
		assert.Len(t, document.Warnings, 5)
		warnings := strings.Join(document.Warnings, "\n")
		for _, want := range []string{"hub (", "invite-file (", `"pool=b" contradicts`, `"gpu=b:NoSchedule"`} {
			assert.Contains(t, warnings, want)
		}
		assert.NotContains(t, warnings, "hunter2")
	}

	agreeing := cloudConfigPart("", "{hub: 'VPS.test:51820', node-label: [pool=a, team=c]}")
	assert.Empty(t, parseParts(ownPart, agreeing).Warnings)
}

func TestNoRuleDropsALabelWithoutNamingIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := rapid.StringMatching(`(dict\((replace,)?(recurse_list,)?(recurse_str,)?(allow_delete)?\))?` +
			`(\+list\((append|prepend|replace|no_replace)?(,recurse_str)?\))?(\+str\(\))?`)
		var each, given []string
		if rapid.Bool().Draw(t, "own") {
			each = append(each, ownPart)
			given = append(given, "pool=a")
		}
		for range rapid.IntRange(1, 4).Draw(t, "parts") {
			labels := rapid.SliceOfN(rapid.StringMatching(`(pool|a|b)=[abc]`), 0, 3).Draw(t, "labels")
			hub := rapid.SampledFrom([]string{"", "hub: a, "}).Draw(t, "hub")
			section := "{" + hub + "node-label: [" + strings.Join(labels, ",") + "]}"
			each = append(each, cloudConfigPart(rule.Draw(t, "rule"), section))
			given = append(given, labels...)
		}
		document := parseParts(each...)
		kept := validValues(t, document)[NodeLabel]
		assert.Subset(t, given, kept)
		for _, label := range given {
			assert.Contains(t, strings.Join(append(kept, document.Warnings...), " "), label)
		}
	})
}
