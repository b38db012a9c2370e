package registry

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable makes a stranger's text safe to store and to show on a terminal, and cuts it to at most limit characters.
func Printable(text string, limit int) string {
	blankControls := func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}
	return fmt.Sprintf("%.*s", limit, strings.Map(blankControls, text))
}
