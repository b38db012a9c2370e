package textfile

import (
	"errors"
	"regexp"
	"strings"
)

// ErrUnfilled says that a value still holds a template's placeholder. It does not repeat the value, which may be a
// secret.
var ErrUnfilled = errors.New("holds an unfilled placeholder (such as ${...}, {{...}} or <...>); " +
	"put the real value in its place")

var placeholder = regexp.MustCompile(strings.Join([]string{
	`\$\{[^}]*\}`,   // ${token}
	`\{\{[^}]*\}\}`, // {{ token }}
	// <your token>. It must start with a letter and stand alone, so that an eviction threshold such as
	// "memory.available<100Mi" does not match.
	`(^|[^A-Za-z0-9])<[A-Za-z][A-Za-z0-9 _.-]*>`,
	`^\$[A-Z][A-Z0-9_]*$`, // $TOKEN
	`^(?i:change[-_]?me|replace[-_]?me)$`,
	`^YOUR_[A-Z_]+$`,
}, "|"))

// CheckFilled returns ErrUnfilled if value still holds a template's placeholder.
func CheckFilled(value string) error {
	if placeholder.MatchString(value) {
		return ErrUnfilled
	}
	return nil
}
