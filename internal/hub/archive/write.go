package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
)

// Write packs head, and the files and folders at these paths under root. A link that leads out of them is replaced by
// what it leads to.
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
	packer := packer{out: out, root: root, paths: paths}
	for _, path := range paths {
		if err := packer.packTarget(ctx, root.At(path), path, nil); err != nil {
			return err
		}
	}
	return out.Close()
}

// packer writes the files of the machine.
type packer struct {
	out  *tar.Writer
	root host.Root
	// paths are all that the archive is to have.
	paths []string
}

// packTarget packs what source leads to, as path. within has the real folders that are being packed around it.
func (p packer) packTarget(ctx context.Context, source, path string, within []string) error {
	target, err := filepath.EvalSymlinks(source)
	if err != nil {
		return fault.Wrap(err, "cannot follow the link "+source+", so the backup would lack what is behind it",
			"mount what it leads to, or remove it")
	}
	if slices.ContainsFunc(within, func(folder string) bool { return isAtOrBelow(folder, target) }) {
		return fault.New("the link "+source+" leads to a folder that it is in", "remove it")
	}
	return p.pack(ctx, target, path, within)
}

func (p packer) pack(ctx context.Context, source, path string, within []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return p.packFolder(ctx, source, path, info, append(slices.Clip(within), source))
	case fs.ModeSymlink:
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		if p.survivesAsLink(source, path, link) {
			return writeHeader(p.out, path, info, link)
		}
		return p.packTarget(ctx, source, path, within)
	case 0: // A plain file.
		return writeFile(p.out, source, path, info)
	default: // k3s makes its sockets anew.
		return nil
	}
}

func (p packer) packFolder(ctx context.Context, source, path string, info fs.FileInfo, within []string) error {
	if err := writeHeader(p.out, path, info, ""); err != nil {
		return err
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := p.pack(ctx, filepath.Join(source, entry.Name()), path+"/"+entry.Name(), within); err != nil {
			return err
		}
	}
	return nil
}

// survivesAsLink reports whether a link will lead to the same content on a machine that has only the archive.
func (p packer) survivesAsLink(source, path, link string) bool {
	if link == os.DevNull { // That masks a unit's drop-in.
		return true
	}
	target := link
	if !filepath.IsAbs(link) {
		target = filepath.Join(filepath.Dir(path), link)
	}
	if !slices.ContainsFunc(p.paths, func(packed string) bool { return isAtOrBelow(target, packed) }) {
		return false
	}
	if filepath.IsAbs(link) {
		return true
	}

	// In a folder that was itself behind a link, ".." leads elsewhere here than it will there.
	here, err := os.Stat(source)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	there, err := os.Stat(p.root.At(target))
	return err == nil && os.SameFile(here, there)
}

func isAtOrBelow(path, folder string) bool {
	within, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(within)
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
