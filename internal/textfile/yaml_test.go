package textfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func valuesOf(nodes []*yaml.Node) []string {
	var values []string
	for _, node := range nodes {
		values = append(values, node.Value)
	}
	return values
}

func TestEmptyDocumentsAreLeftOut(t *testing.T) {
	documents, err := ParseYAML("# Note\n---\na\n--- null\n---\n---\nb\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, valuesOf(documents))
}

func TestMarksAreAllowedUpToTheLimit(t *testing.T) {
	assert.Equal(t, 6, Marks("- {a: [b, ?c]}"))

	_, err := ParseYAML("a" + strings.Repeat("-", MaxMarks))
	require.NoError(t, err)
	_, err = ParseYAML("a" + strings.Repeat("-", MaxMarks+1))
	require.ErrorIs(t, err, errTooManyMarks)
}

func TestTextThatIsTooLargeIsRefusedAlsoOnceItsAliasesAreFollowed(t *testing.T) {
	_, err := ParseYAML(strings.Repeat("a", MaxSize+1))
	require.ErrorIs(t, err, ErrTooLarge)

	anchor := "- &a " + strings.Repeat("a", 1<<10) + "\n"
	_, err = ParseYAML(anchor + strings.Repeat("- *a\n", 1<<10-1))
	require.NoError(t, err)
	_, err = ParseYAML(anchor + strings.Repeat("- *a\n", 1<<10))
	require.ErrorIs(t, err, errAliases)

	_, err = ParseYAML("&a [*a]")
	require.ErrorIs(t, err, errAliases)
}

func TestASyntaxErrorRepeatsNothingOfTheText(t *testing.T) {
	for text, want := range map[string]string{
		"token: *hunter2":              "unknown anchor referenced",
		"a:\n\ttoken: hunter2":         "line 2",
		"```yaml\ntoken: hunter2\n```": "lines of Markdown",
		"token: hunter2\n```":          "lines of Markdown",
	} {
		_, err := ParseYAML(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPairsAndItemsFollowAliasesAndKeepRepeatedKeys(t *testing.T) {
	documents, err := ParseYAML("a: &x 1\nb: &list [*x, 2]\na: *list\nc:\nd: 'null'\n")
	require.NoError(t, err)

	var lines []string
	for key, value := range Pairs(documents[0]) {
		lines = append(lines, key.Value+"="+strings.Join(valuesOf(Items(value)), ","))
	}
	assert.Equal(t, []string{"a=1", "b=1,2", "a=1,2", "c=", "d=null"}, lines)
}
