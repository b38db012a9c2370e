// Package secret keeps credentials out of logs and errors.
package secret

import (
	"fmt"
	"io"
	"unique"
)

// Mask is what is printed in a secret's place.
const Mask = "[redacted]"

// Text is a string that prints, logs and marshals as [redacted]. Values compare with ==.
//
// The string sits behind a pointer, because fmt prints the unexported fields
// of an enclosing struct without calling their methods.
type Text struct{ value unique.Handle[string] }

// New wraps s. The empty string gives the zero Text.
func New(s string) Text {
	if s == "" {
		return Text{}
	}
	return Text{value: unique.Make(s)}
}

// Reveal returns the secret itself.
func (t Text) Reveal() string {
	if t == (Text{}) {
		return ""
	}
	return t.value.Value()
}

// Format implements fmt.Formatter for every verb.
func (Text) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, Mask) }

// MarshalText covers JSON, YAML and log/slog.
func (Text) MarshalText() ([]byte, error) { return []byte(Mask), nil }
