package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// ReadVersioned reads a JSON file that has a "version" from 1 to newest. If the file is damaged, the error carries fix.
func ReadVersioned[T any](path string, newest int, fix string) (value T, found bool, err error) {
	var zero T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, false, nil
	}
	if err != nil {
		return zero, false, err
	}

	value, err = DecodeVersioned[T](path, data, newest, fix)
	if err != nil {
		return zero, false, err
	}
	return value, true, nil
}

// DecodeVersioned is ReadVersioned for content that has been read. Errors call the content by name.
func DecodeVersioned[T any](name string, data []byte, newest int, fix string) (T, error) {
	var zero T

	// The version is read by itself, since the rest of a newer format may not fit T.
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil || head.Version < 1 {
		return zero, Damaged(name, fix)
	}
	if head.Version > newest {
		return zero, TooNew(name, head.Version, newest)
	}

	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		return zero, Damaged(name, fix)
	}
	return value, nil
}

// Damaged is the error for a file that cannot be what wgjoin wrote.
func Damaged(name, fix string) *fault.Error { return fault.Refusal("", name+" is damaged", fix) }

// TooNew is the error for a file that a later release wrote.
func TooNew(name string, version, newest int) error {
	what := fmt.Sprintf("%s has format %d, and this wgjoin reads up to %d", name, version, newest)
	return fault.Refusal("", what, "upgrade wgjoin")
}
