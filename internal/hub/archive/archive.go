// Package archive is the file of `hub backup --with-k3s`: a tar, compressed with zstd. Its first entry is the hub's
// own backup, and the others are files of the machine, under their paths without the leading slash.
package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/wgjoin/wgjoin/internal/host"
)

const (
	headName = "wgjoin.json"
	magic    = "\x28\xb5\x2f\xfd"
)

// Is reports whether a file begins as an archive does.
func Is(file io.ReaderAt) bool {
	start := make([]byte, len(magic))
	_, err := file.ReadAt(start, 0)
	return err == nil && string(start) == magic
}

// Write packs head, and the files and folders at these paths under root.
func Write(ctx context.Context, w io.Writer, head []byte, root host.Root, paths []string) error {
	zipped, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest)) // k3s is stopped meanwhile.
	if err != nil {
		return err
	}
	out := tar.NewWriter(zipped)
	err = out.WriteHeader(&tar.Header{Name: headName, Mode: 0o600, Size: int64(len(head))})
	if err == nil {
		_, err = out.Write(head)
	}
	for _, path := range paths {
		if err == nil {
			err = writeTree(ctx, out, root.At(path), path[1:])
		}
	}
	return cmp.Or(err, out.Close(), zipped.Close())
}

func writeTree(ctx context.Context, out *tar.Writer, top, name string) error {
	top, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	return filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		err = cmp.Or(err, ctx.Err())
		if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err // k3s makes its sockets anew.
		}
		target, _ := os.Readlink(path) // Only a link has one.
		header, err := tar.FileInfoHeader(info, target)
		if err != nil {
			return err
		}
		header.Name = name + strings.TrimPrefix(path, top)
		if err := out.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
			return err
		}
		file, err := os.Open(path) //nolint:gosec // Only root can change these folders.
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(out, file)
		return err
	})
}

// read calls visit for each entry. It goes on to the end of the stream, where its checksum is.
func read(file io.ReaderAt, visit func(*tar.Header, io.Reader) error) error {
	const maxWindow = 64 << 20 // Ours need 8 MiB.
	zipped, err := zstd.NewReader(io.NewSectionReader(file, 0, math.MaxInt64), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer zipped.Close()
	for in := tar.NewReader(zipped); err == nil; {
		var header *tar.Header
		header, err = in.Next()
		if err == nil {
			err = visit(header, in)
		} else if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, zipped)
			return err
		}
	}
	return err
}

// Check reads a whole archive, and returns its head, of which it takes at most limit bytes.
func Check(file io.ReaderAt, limit int64) (head []byte, _ error) {
	err := read(file, func(header *tar.Header, content io.Reader) (err error) {
		switch {
		case head == nil && (header.Name != headName || header.Size > limit):
			err = errors.New("it does not begin with a hub's backup")
		case head == nil:
			head, err = io.ReadAll(content)
		case !filepath.IsLocal(header.Name):
			err = fmt.Errorf("%.100q leads out of the archive", header.Name)
		}
		return err
	})
	return head, err
}

// Unpack puts what the archive has at each of these paths at the place that the map gives. Nothing may be there yet.
func Unpack(ctx context.Context, file io.ReaderAt, places map[string]string) error {
	return read(file, func(header *tar.Header, content io.Reader) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for path, place := range places {
			if within, err := filepath.Rel(path, "/"+header.Name); err == nil && filepath.IsLocal(within) {
				return create(filepath.Dir(place), filepath.Join(filepath.Base(place), within), header, content)
			}
		}
		return nil
	})
}

// create makes one entry, through a root that no link in the archive can lead out of.
func create(dir, name string, header *tar.Header, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	mode := header.FileInfo().Mode().Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(name, mode)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
