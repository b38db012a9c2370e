package secret

import (
	"regexp"
	"strings"
)

// secretForms match what is a secret by its form, or by its place: the first group of each stays.
var secretForms = []*regexp.Regexp{
	regexp.MustCompile(`(?i)((?:token|passw(?:or)?d|secret|(?:access|private|api).?key|authorization)` +
		`["'\\]*\s*[=:]\s*["'\\]*(?:bearer |basic )?)[^\s"'\\]+`),
	regexp.MustCompile(`(?i)(bearer |--[a-z-]*token )\S+`),
	regexp.MustCompile(`(://)[^/\s]*:[^/\s]*@`),    // a URL's user and password
	regexp.MustCompile(`()K10[0-9a-f]*::[^\s"']+`), // k3s's tokens
	regexp.MustCompile(`()\b[a-z0-9]{6}\.[a-z0-9]{16}\b`),
	regexp.MustCompile(`()\bwgj-[a-z2-7]{8}-[a-z2-7]+`),
	regexp.MustCompile(`()\beyJ[\w-]+\.[\w-]+\.[\w-]*`), // JWTs
	regexp.MustCompile(`()[A-Za-z0-9+/]{42,}=`),         // keys
	regexp.MustCompile(`()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`),
}

// Scrub masks the known secrets in another program's words, and all that looks like one.
func Scrub(text string, known ...Text) string {
	for _, each := range known {
		if each != (Text{}) {
			text = strings.ReplaceAll(text, each.Reveal(), Mask)
		}
	}
	for _, form := range secretForms {
		text = form.ReplaceAllString(text, "${1}"+Mask)
	}
	return text
}
