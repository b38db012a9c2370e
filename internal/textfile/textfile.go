// Package textfile reads text and YAML as people really save them, within limits on their size.
package textfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize limits every file that holds settings, and each YAML part of user data.
const MaxSize = 1 << 20

// ErrTooLarge is returned for input past MaxSize.
var ErrTooLarge = errors.New("larger than the limit of 1 MiB; check that it is the right file")

// ReadAll reads r to its end, and fails if r holds more than MaxSize bytes.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// Read reads a file of up to MaxSize bytes. Its errors leave the path out, since a secret is sometimes given where a
// path belongs.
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

// Clean decodes UTF-16, drops a byte order mark, turns every line ending into LF, and turns the no-break spaces of
// text that was copied from a web page into plain spaces.
func Clean(data []byte) string {
	// Neither decoder fails. Text without a byte order mark passes as it is, since user data may have binary parts.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := strings.TrimLeft(string(decoded), "\ufeff")
	text = strings.ReplaceAll(text, "\u00a0", " ")
	if !strings.Contains(text, "\r") {
		return text
	}
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
}
