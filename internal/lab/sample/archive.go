package sample

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Tar returns an archive of these files.
func Tar(files map[string]string) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	// A write to a buffer cannot fail.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644})
		_, _ = writer.Write([]byte(files[name]))
	}
	_ = writer.Close()
	return archive.Bytes()
}

// Gzip compresses text.
func Gzip(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

// Zstd compresses data.
func Zstd(data []byte) []byte {
	writer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // The option is valid.
	return writer.EncodeAll(data, nil)
}
