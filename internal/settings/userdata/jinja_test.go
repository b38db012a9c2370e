package userdata

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTagsAreLeftOutAndEveryLineKeepsItsNumber(t *testing.T) {
	for text, want := range map[string]string{
		"a{# two\nlines #}b":             "a\nb",
		"{% if a %}\nb\n{%- endif -%}\n": "\nb\n\n",
		"a: {{ b }}":                     "a: {{ b }}",
		"a:\n{{ lines }}\n":              "a:\n\n",
		"a:\n{{ key }}: 1":               "a:\n{{ key }}: 1",
		"{% raw %}{% if %}{% endraw %}a": "{% if %}a",
		"{% raw %}{# a #}":               "{# a #}",
		"a: {b: 1} {% unclosed {":        "a: {b: 1} {% unclosed {",
	} {
		assert.Equal(t, want, ParseTemplate(text, true).Text, text)
	}
}

func TestOnlyStatementsCountWhereNoTemplateIsDeclared(t *testing.T) {
	template := ParseTemplate("a: ${#b} #}\n{{ c }}\n{% if d %}", false)
	assert.Equal(t, "a: ${#b} #}\n{{ c }}\n", template.Text)
	assert.True(t, template.HasBlocks())
}

func TestSetStartsABlockOnlyWithoutAValue(t *testing.T) {
	assert.False(t, ParseTemplate("{% set a = 1 %}", true).HasBlocks())
	assert.True(t, ParseTemplate("{% set a %}b{% endset %}", true).HasBlocks())
}

func TestTheTagsThatAffectTheSectionAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want Influence
	}{
		"a block before it":   {text: "{% if a %}\nb: 1\n{% endif %}\nwgjoin:\n  c: 1\n"},
		"a block after it":    {text: "wgjoin:\n  c: 1\n{% if a %}\nb:\n  - 1\n{% endif %}\n"},
		"another key's value": {text: "b: {{ a }}\nwgjoin:\n  c: 1\n"},
		"a stray end":         {text: "{% else %}{% endif %}\nwgjoin:\n  c: 1\n"},
		"a block around it": {
			text: "b: 1\n{% if a %}\nwgjoin:\n{% endif %}\n",
			want: Influence{BlockLine: 2},
		},
		"a block in it": {
			text: "wgjoin:\n  c: 1\n{% for a in b %}\n  d: 1\n{% endfor %}\n",
			want: Influence{BlockLine: 3},
		},
		"a later branch in it": {
			text: "wgjoin:\n{% if a %}\nb:\n{% else %}\n  d: 1\n{% endif %}\n",
			want: Influence{BlockLine: 4},
		},
		"a line that is in it if a block is skipped": {
			text: "wgjoin:\n{% if a %}\nb:\n{% endif %}\n  d: 1\n",
			want: Influence{BlockLine: 4},
		},
		"a line that is in it on no branch": {
			text: "wgjoin:\n{% if a %}\nb:\n{% else %}\nc:\n{% endif %}\n  d: 1\n",
		},
		"its value": {
			text: "wgjoin:\n  c: 1\n  d: '{{ a }}'\n",
			want: Influence{ValueLine: 3},
		},
		"printed lines anywhere": {
			text: "b: 1\n{% include 'a' %}\n{{ more }}\nwgjoin:\n",
			want: Influence{PrintLine: 2},
		},
	} {
		assert.Equal(t, c.want, ParseTemplate(c.text, true).InfluenceOn(StartsSection), name)
	}
}
