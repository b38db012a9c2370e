package secret

import (
	"regexp"
	"strings"
	"sync"
)

// secretForms match a secret by its form or by its place. The first group of each match is no secret, and stays.
//
// Only a failure needs them, so they are compiled at first use and not at every start.
var secretForms = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		// The value of a key such as "token" or "password".
		regexp.MustCompile(`(?i)((?:token|passw(?:or)?d|secret|(?:access|private|api).?key|authorization)` +
			`["'\\]*\s*[=:]\s*["'\\]*(?:bearer |basic )?)[^\s"'\\]+`),
		// The word after "Bearer", or after a flag such as --token.
		regexp.MustCompile(`(?i)(bearer |--[a-z-]*token )\S+`),
		// A URL's user and password.
		regexp.MustCompile(`(://)[^/\s]*:[^/\s]*@`),
		// A k3s token.
		regexp.MustCompile(`()K10[0-9a-f]*::[^\s"']+`),
		// A bootstrap token.
		regexp.MustCompile(`()\b[a-z0-9]{6}\.[a-z0-9]{16}\b`),
		// An invite.
		regexp.MustCompile(`()\bwgj-[a-z2-7]{8}-[a-z2-7]+`),
		// A JWT.
		regexp.MustCompile(`()\beyJ[\w-]+\.[\w-]+\.[\w-]*`),
		// A key in base64.
		regexp.MustCompile(`()[A-Za-z0-9+/]{42,}=`),
		// The ID of an AWS access key.
		regexp.MustCompile(`()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`),
	}
})

// Scrub masks the known secrets in another program's output, and all that looks like a secret.
func Scrub(text string, known ...Text) string {
	for _, each := range known {
		if each != (Text{}) {
			text = strings.ReplaceAll(text, each.Reveal(), Mask)
		}
	}
	for _, form := range secretForms() {
		text = form.ReplaceAllString(text, "${1}"+Mask)
	}
	return text
}
