// Package lazy puts off work that would else delay every start of the binary.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a pattern at its first use. One with a long counted repeat, such as {1,64}, takes up to milliseconds.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
