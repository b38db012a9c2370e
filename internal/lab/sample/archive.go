package sample

import (
	"archive/tar"
	"bytes"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Tar returns an archive of these files.
func Tar(files map[string]string) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) { // A buffer takes every write.
		_ = writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644})
		_, _ = writer.Write([]byte(files[name]))
	}
	_ = writer.Close()
	return archive.Bytes()
}

// Zstd compresses data.
func Zstd(data []byte) []byte {
	writer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // The option is valid.
	return writer.EncodeAll(data, nil)
}
