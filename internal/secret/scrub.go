package secret

import (
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/lazy"
)

// secretForms match what is a secret by its form, or by its place: the first group of each stays.
var secretForms = []func() *regexp.Regexp{
	lazy.Regexp(`(?i)((?:token|passw(?:or)?d|secret|(?:access|private|api).?key|authorization)` +
		`["'\\]*\s*[=:]\s*["'\\]*(?:bearer |basic )?)[^\s"'\\]+`),
	lazy.Regexp(`(?i)(bearer |--[a-z-]*token )\S+`),
	lazy.Regexp(`(://)[^/\s]*:[^/\s]*@`),    // a URL's user and password
	lazy.Regexp(`()K10[0-9a-f]*::[^\s"']+`), // k3s's tokens
	lazy.Regexp(`()\b[a-z0-9]{6}\.[a-z0-9]{16}\b`),
	lazy.Regexp(`()\bwgj-[a-z2-7]{8}-[a-z2-7]+`),
	lazy.Regexp(`()\beyJ[\w-]+\.[\w-]+\.[\w-]*`), // JWTs
	lazy.Regexp(`()[A-Za-z0-9+/]{42,}=`),         // keys
	lazy.Regexp(`()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`),
}

// Scrub masks the known secrets in another program's words, and all that looks like one.
func Scrub(text string, known ...Text) string {
	for _, each := range known {
		if each != (Text{}) {
			text = strings.ReplaceAll(text, each.Reveal(), Mask)
		}
	}
	for _, form := range secretForms {
		text = form().ReplaceAllString(text, "${1}"+Mask)
	}
	return text
}
