package userdata

import "strings"

// These functions find keys in text without parsing it, since a template or another program's part may not be YAML.

// SectionKey is the top-level key that holds wgjoin's settings.
const SectionKey = "wgjoin"

// StartsWithKey reports whether a line starts with key and a colon. The key may be quoted, and in any letter case.
func StartsWithKey(line, key string) bool {
	rest, found := cutPrefixFold(trimLeadingQuote(line), key)
	if !found {
		return false
	}
	rest = strings.TrimLeft(trimLeadingQuote(rest), " \t")
	return strings.HasPrefix(rest, ":")
}

func trimLeadingQuote(text string) string {
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		return text[1:]
	}
	return text
}

// StartsSection reports whether a line starts with the key wgjoin.
func StartsSection(line string) bool {
	return StartsWithKey(line, SectionKey)
}

// HasSection reports whether any line of text starts with the key wgjoin in its first column.
func HasSection(text string) bool {
	for line := range strings.Lines(text) {
		if StartsSection(line) {
			return true
		}
	}
	return false
}

// HasSectionAtAnyIndent is HasSection for a key that may be indented.
func HasSectionAtAnyIndent(text string) bool {
	for line := range strings.Lines(text) {
		if StartsSection(strings.TrimLeft(line, " \t")) {
			return true
		}
	}
	return false
}

// MentionsSection reports whether text has the word wgjoin anywhere. Text without that word cannot hold a section.
func MentionsSection(text string) bool {
	return strings.Contains(strings.ToLower(text), SectionKey)
}

// cutPrefixFold is strings.CutPrefix for a prefix in any letter case.
func cutPrefixFold(text, prefix string) (string, bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}

func hasPrefixFold(text, prefix string) bool {
	_, found := cutPrefixFold(text, prefix)
	return found
}
