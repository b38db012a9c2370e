// Package lazy keeps work that few commands need out of the start of all.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern at its first use. One that counts up to hundreds takes about a millisecond.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
