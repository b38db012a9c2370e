package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/wgjoin/wgjoin/internal/textfile"
)

// maxWindow bounds the memory that a file can make zstd take. wgjoin's own archives need 8 MiB.
const maxWindow = 64 << 20

// forEach calls visit for each entry. It goes on to the end of the stream, where the checksum is.
func forEach(file io.ReaderAt, visit func(*tar.Header, io.Reader) error) error {
	stream, err := zstd.NewReader(io.NewSectionReader(file, 0, math.MaxInt64), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer stream.Close()

	in := tar.NewReader(stream)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return err
		}
		if err != nil {
			return err
		}
		if err := visit(header, in); err != nil {
			return err
		}
	}
}

// Check reads a whole archive, and returns its head, which may have up to limit bytes.
func Check(file io.ReaderAt, limit int64) ([]byte, error) {
	var head []byte
	err := forEach(file, func(header *tar.Header, content io.Reader) error {
		if !filepath.IsLocal(header.Name) {
			return fmt.Errorf("%.100q leads out of the archive", header.Name)
		}
		if head != nil {
			return nil
		}
		if header.Name != headName || header.Size > limit {
			return errors.New("it does not begin with a hub's backup")
		}
		var err error
		head, err = io.ReadAll(content)
		return err
	})
	return head, err
}

// Unpack puts what the archive has at each of the map's paths at the place that the map gives. Nothing may be there
// yet.
func Unpack(ctx context.Context, file io.ReaderAt, places map[string]string) error {
	return forEach(file, func(header *tar.Header, content io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		for path, place := range places {
			if within, found := relativeTo(path, header); found {
				return createIn(filepath.Dir(place), filepath.Join(filepath.Base(place), within), header, content)
			}
		}
		return nil
	})
}

// Sample unpacks enough of an archive to read its settings: the folders and links at these paths, and the files that
// wanted picks. A file that is too large for a setting is cut just past that limit.
func Sample(ctx context.Context, file io.ReaderAt, paths []string, wanted func(path string) bool, into *os.Root) error {
	return forEach(file, func(header *tar.Header, content io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		listed := slices.ContainsFunc(paths, func(path string) bool {
			_, found := relativeTo(path, header)
			return found
		})
		if !listed || (header.Typeflag == tar.TypeReg && !wanted("/"+header.Name)) {
			return nil
		}
		if err := into.MkdirAll(filepath.Dir(filepath.Clean(header.Name)), 0o700); err != nil {
			return err
		}
		return create(into, header.Name, header, io.LimitReader(content, textfile.MaxSize+1))
	})
}

// relativeTo returns an entry's name within path, if the entry is at that path or below.
func relativeTo(path string, header *tar.Header) (within string, found bool) {
	within, err := filepath.Rel(path, "/"+header.Name)
	return within, err == nil && filepath.IsLocal(within)
}

// createIn makes one entry in dir, through a root that no link in the archive can lead out of.
func createIn(dir, name string, header *tar.Header, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := create(root, name, header, content); err != nil {
		return err
	}
	return restoreAttributes(root, name, header)
}

func create(root *os.Root, name string, header *tar.Header, content io.Reader) error {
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
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Sync()
}
