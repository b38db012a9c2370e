package archive

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// Write packs head, and then the contents.
func Write(ctx context.Context, w io.Writer, head []byte, contents Contents) error {
	compressor, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest)) // k3s is stopped meanwhile.
	if err != nil {
		return err
	}
	if err := writeTar(ctx, tar.NewWriter(compressor), head, contents); err != nil {
		_ = compressor.Close() // That ends its goroutines.
		return err
	}
	return compressor.Close()
}

func writeTar(ctx context.Context, out *tar.Writer, head []byte, contents Contents) error {
	if err := out.WriteHeader(&tar.Header{Name: headName, Mode: 0o600, Size: int64(len(head))}); err != nil {
		return err
	}
	if _, err := out.Write(head); err != nil {
		return err
	}
	err := contents.walk(func(e entry) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if e.info.Mode().IsRegular() {
			return writeFile(out, e.source, e.path, e.info)
		}
		return writeHeader(out, e.path, e.info, e.link)
	})
	if err != nil {
		return err
	}
	return out.Close()
}

func writeFile(out *tar.Writer, path, name string, info fs.FileInfo) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	if err := writeHeader(out, name, info, ""); err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return err
}

func writeHeader(out *tar.Writer, name string, info fs.FileInfo, linkTarget string) error {
	header, err := tar.FileInfoHeader(info, linkTarget)
	if err != nil {
		return err
	}
	header.Name = strings.TrimPrefix(name, "/")
	return out.WriteHeader(header)
}
