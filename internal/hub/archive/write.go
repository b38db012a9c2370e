package archive

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/wgjoin/wgjoin/internal/host"
)

// Write packs head, and the files and folders at these paths under root.
func Write(ctx context.Context, w io.Writer, head []byte, root host.Root, paths []string) error {
	compressor, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest)) // k3s is stopped meanwhile.
	if err != nil {
		return err
	}
	if err := writeTar(ctx, tar.NewWriter(compressor), head, root, paths); err != nil {
		_ = compressor.Close() // That ends its goroutines.
		return err
	}
	return compressor.Close()
}

func writeTar(ctx context.Context, out *tar.Writer, head []byte, root host.Root, paths []string) error {
	if err := out.WriteHeader(&tar.Header{Name: headName, Mode: 0o600, Size: int64(len(head))}); err != nil {
		return err
	}
	if _, err := out.Write(head); err != nil {
		return err
	}
	for _, path := range paths {
		if err := writeTree(ctx, out, root.At(path), strings.TrimPrefix(path, "/")); err != nil {
			return err
		}
	}
	return out.Close()
}

// writeTree packs what is at top under name. It follows top if that is a link, and no link below.
func writeTree(ctx context.Context, out *tar.Writer, top, name string) error {
	top, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	return filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return writeEntry(out, path, name+strings.TrimPrefix(path, top), info)
	})
}

func writeEntry(out *tar.Writer, path, name string, info fs.FileInfo) error {
	switch info.Mode().Type() {
	case fs.ModeDir:
		return writeHeader(out, name, info, "")
	case fs.ModeSymlink:
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		return writeHeader(out, name, info, target)
	case 0: // A plain file.
		return writeFile(out, path, name, info)
	default: // k3s makes its sockets anew.
		return nil
	}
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
	header.Name = name
	return out.WriteHeader(header)
}
