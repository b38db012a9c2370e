package settings

import (
	"regexp"
	"strings"
)

// isolateKey blanks every line of text except the lines of the top-level key that startsKey recognises. Each line keeps
// its number. The rest of the text need not be YAML.
//
// If a line that is not YAML stands between the key's indented lines, isolateKey returns only that line's number.
func isolateKey(text string, startsKey func(line string) bool) (isolated string, strayLine int) {
	var kept strings.Builder
	underKey := false
	lastStray := 0
	number := 0
	for line := range strings.Lines(text) {
		number++
		keep := underKey
		content := strings.TrimSpace(line)
		switch {
		case content == "" || strings.HasPrefix(content, "#"):
			// Blank lines and comments belong to the key above them.
		case line[0] == ' ' || line[0] == '\t':
			if underKey && lastStray > 0 {
				return "", lastStray
			}
		case content == "---" || strings.HasPrefix(content, "--- #"):
			underKey = false
			keep = true
		case line[0] == '-' || line[0] == ']' || line[0] == '}':
			// YAML lets a list's items, and the end of a flow collection, stand in the first column.
		case startsKey(line):
			underKey = true
			keep = true
			lastStray = 0
		case endsKey.MatchString(line):
			underKey = false
			keep = false
			lastStray = 0
		default:
			keep = false
			lastStray = number
		}

		if keep {
			kept.WriteString(line)
		} else {
			kept.WriteString("\n")
		}
	}
	return kept.String(), 0
}

// endsKey matches a line that ends a top-level key: the next key, or the end of the YAML document. A line that starts
// with %, $ or < is some template's directive, even if it has a colon.
var endsKey = regexp.MustCompile(`^([^%$<].*:(\s|$)|\.\.\.)`)
