// Package textfile reads text as people really save it.
package textfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize limits every file that holds settings, and each YAML part of user data.
const MaxSize = 1 << 20

// ErrTooLarge is returned for input past MaxSize.
var ErrTooLarge = errors.New("larger than the limit of 1 MiB; check that it is the right file")

// ReadAll reads r to its end, and fails if it holds more than MaxSize bytes.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// Read is ReadAll for a path. Its errors leave the path out, since a
// secret is sometimes given where a path belongs.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := ReadAll(file)
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Clean decodes UTF-16, drops a byte order mark, and turns every line ending into LF
// and the no-break spaces of text from a web page into plain ones.
func Clean(data []byte) string {
	// Neither decoder fails. Text without a mark passes as it is, since user data may have binary parts.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := strings.TrimLeft(string(decoded), "\ufeff")
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(text)
}

// The <word> form must start with a letter and stand alone, so that eviction
// thresholds such as "memory.available<100Mi" are not taken for it.
var placeholder = regexp.MustCompile(`\$\{[^}]*\}|\{\{[^}]*\}\}|(^|[^A-Za-z0-9])<[A-Za-z][A-Za-z0-9 _.-]*>|` +
	`^\$[A-Z][A-Z0-9_]*$|^(?i:change[-_]?me|replace[-_]?me)$|^YOUR_[A-Z_]+$`)

// CheckFilled fails if value still holds a template's placeholder.
// The error does not repeat the value, which may be a secret.
func CheckFilled(value string) error {
	if placeholder.MatchString(value) {
		return errors.New("holds an unfilled placeholder (such as ${...}, {{...}} or <...>); " +
			"put the real value in its place")
	}
	return nil
}
