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
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	value, err = DecodeVersioned[T](path, data, newest, fix)
	return value, err == nil, err
}

// DecodeVersioned is ReadVersioned for content that has been read.
func DecodeVersioned[T any](name string, data []byte, newest int, fix string) (T, error) {
	var head struct{ Version int }
	var value, none T
	if err := json.Unmarshal(data, &head); err == nil && head.Version > newest {
		return none, TooNew(name, head.Version, newest)
	}
	if head.Version < 1 || json.Unmarshal(data, &value) != nil {
		return none, Damaged(name, fix)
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
