package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	gzipMagic = "\x1f\x8b"
	// minBase64Length keeps a short word from being taken for base64.
	minBase64Length = 12
)

// Unpack takes every layer of gzip and base64 off a file, and reports whether there was any.
func Unpack(data []byte) (plain []byte, packed bool, err error) {
	plain, depth, err := newBudget().unpack(data, 0)
	return plain, depth > 0, err
}

// budget is the number of bytes that the layers of one user data may still unpack to.
type budget struct {
	left int
}

func newBudget() *budget {
	return &budget{left: maxTotalBytes}
}

// readAll reads r to its end, and returns errLimit once the budget is spent.
func (b *budget) readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(b.left)+1))
	b.left -= len(data)
	if b.left < 0 {
		return nil, errLimit
	}
	return data, err
}

// unpack takes gzip and base64 off data, which is depth layers down. It returns the content and the content's depth.
func (b *budget) unpack(data []byte, depth int) ([]byte, int, error) {
	for ; depth <= MaxDepth; depth++ {
		if bytes.HasPrefix(data, []byte(gzipMagic)) {
			unzipped, err := b.gunzip(data)
			if err != nil {
				return nil, 0, err
			}
			data = unzipped
			continue
		}

		decoded, ok := decodeBase64(data)
		if !ok {
			return data, depth, nil
		}
		data = decoded
	}
	return nil, 0, errLimit
}

func (b *budget) gunzip(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, explainGzipError(err)
	}
	reader.Multistream(false) // Some tools add a newline after the gzip stream.

	unzipped, err := b.readAll(reader)
	if errors.Is(err, errLimit) {
		return nil, err
	}
	if err != nil {
		return nil, explainGzipError(err)
	}
	return unzipped, nil
}

func explainGzipError(err error) error {
	return fmt.Errorf("it starts as gzip but does not unpack (%w); pass it as binary or base64, not as text", err)
}

// decodeBase64 decodes data if all of it is base64, in one line or several.
func decodeBase64(data []byte) ([]byte, bool) {
	text := strings.TrimSpace(textfile.Clean(data))
	beforePadding, _, _ := strings.Cut(text, "=")
	if len(beforePadding) < minBase64Length {
		return nil, false
	}
	decoded, err := base64.StdEncoding.DecodeString(text)
	return decoded, err == nil
}
