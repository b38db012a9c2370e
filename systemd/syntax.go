package systemd

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

var (
	commentLine  = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	continuation = regexp.MustCompile(`\\[ \t]*(\n|$)`)
	strayLine    = regexp.MustCompile(`(?m)^[ \t]*[^=\[\s][^=\n]*$`)
)

// serviceOptions returns the [Service] section of a unit file. A unit that systemd runs must not keep a machine from
// joining, so it first removes what systemd takes and go-systemd's parser does not: comments between continued lines,
// and lines that assign nothing.
func serviceOptions(text string) ([]*unit.UnitOption, error) {
	text = commentLine.ReplaceAllString(text, "")
	text = continuation.ReplaceAllString(text, " ")
	text = strayLine.ReplaceAllString(text, "")

	// systemd also takes lines over 2 KiB. The parser refuses such a line only if it gets that much in one read.
	var pieces []io.Reader
	for piece := range slices.Chunk([]byte(text), unit.SYSTEMD_LINE_MAX/2) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	options, err := unit.DeserializeOptions(io.MultiReader(pieces...))
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(options, func(o *unit.UnitOption) bool { return o.Section != "Service" }), nil
}

// splitWords undoes systemd's quoting. An escape other than a quote or a backslash keeps its backslash.
func splitWords(text string) []string {
	var words []string
	var word strings.Builder
	var quote byte // the quote that is open, or 0
	inWord := false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && i+1 < len(text) && strings.IndexByte(`\'"`, text[i+1]) >= 0:
			i++
			word.WriteByte(text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
			continue
		default:
			word.WriteByte(c)
		}
		inWord = true
	}
	if inWord {
		words = append(words, word.String())
	}
	return words
}

// expand replaces a word $NAME with that variable's words, and ${NAME} within a word with its text.
func expand(words []string, env map[string]string) []string {
	pairs := []string{"$$", "$"}
	for name, value := range env {
		pairs = append(pairs, "${"+name+"}", value)
	}
	replacer := strings.NewReplacer(pairs...)

	var expanded []string
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "${") {
			expanded = append(expanded, splitWords(env[name])...)
		} else {
			expanded = append(expanded, replacer.Replace(word))
		}
	}
	return expanded
}
