package userdata

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

func parseRule(t *testing.T, part, header string) (Rule, error) {
	documents, err := textfile.ParseYAML(part)
	require.NoError(t, err)
	return ParseRule(documents[0], header)
}

func TestARuleIsReadInEachOfCloudInitsForms(t *testing.T) {
	want := Rule{List: {"append"}, Dict: {"no_replace", "recurse_list"}}
	const text = "list(append)+dict(no_replace,recurse_list)"
	for name, c := range map[string]struct{ part, header string }{
		"a header":         {part: "a: 1", header: text},
		"merge_how":        {part: "merge_how: " + text},
		"merge_type":       {part: "merge_how:\nMerge_Type: " + text},
		"loosely written":  {part: "merge_how: ' m_LIST (Append) + dict(no-replace, recurse-list)+'"},
		"a list of lists":  {part: "merge_how: [[list, append], [dict, no_replace, recurse_list]]"},
		"a key and header": {part: "merge_how: list(append)", header: "list(prepend)+dict(no_replace,recurse_list)"},
		"both keys":        {part: "merge_type: str()\nmerge_how: " + text},
		"a list of mappings": {
			part: "merge_how: [{name: list, settings: append}, {name: dict, settings: [no_replace, recurse_list]}]",
		},
	} {
		rule, err := parseRule(t, c.part, c.header)
		require.NoError(t, err, name)
		assert.Equal(t, want, rule, name)
	}
}

func TestAMergerWithoutOptionsIsStillUsed(t *testing.T) {
	rule, err := parseRule(t, "a: 1", "str()")
	require.NoError(t, err)
	assert.True(t, rule.Uses(Str))
	assert.False(t, rule.Has(Str, "append"))
	assert.False(t, rule.Uses(Dict))
}

func TestARuleThatCloudInitCannotReadIsRefused(t *testing.T) {
	for _, value := range []string{"append", "list(append", "set()", "[[]]", "[[set, a]]", "[{settings: [append]}]"} {
		_, err := parseRule(t, "merge_how: "+value, "")
		require.ErrorIs(t, err, errBadRule, value)
	}
	_, err := parseRule(t, "a: 1", "append")
	require.ErrorIs(t, err, errBadRule)
}
