package image

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const manifestName = "manifest.json"

var errNoPause = errors.New("the release's airgap archive has no pause image")

// savedImage is one image in the manifest of a `docker save`. Config and Layers are files in the same archive.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (i savedImage) isPause() bool {
	return slices.ContainsFunc(i.RepoTags, func(tag string) bool { return strings.Contains(tag, "pause:") })
}

// extractPauseImage writes an archive of only the pause image to target, whole or not at all.
//
// A release's airgap archive says which pause image that k3s wants, and has a checksum. So wgjoin takes the image from
// there, and needs neither a table of versions nor a registry.
func extractPauseImage(archive, target string) error {
	image, err := findPauseImage(archive)
	if err != nil {
		return err
	}
	return disk.Fill(target, 0o644, func(file io.Writer) error { return copyImage(file, archive, image) })
}

func findPauseImage(archive string) (savedImage, error) {
	var images []savedImage
	err := walkArchive(archive, func(file archiveFile) error {
		if file.name != manifestName {
			return nil
		}
		return json.NewDecoder(io.LimitReader(file.content, textfile.MaxSize)).Decode(&images)
	})
	if err != nil {
		return savedImage{}, fmt.Errorf("the release's airgap archive cannot be read: %w", err)
	}

	i := slices.IndexFunc(images, savedImage.isPause)
	if i < 0 {
		return savedImage{}, errNoPause
	}
	return images[i], nil
}

// copyImage writes a tar archive with the files of one image, and a manifest that names only that image.
func copyImage(w io.Writer, archive string, image savedImage) error {
	missing := map[string]bool{path.Clean(image.Config): true}
	for _, layer := range image.Layers {
		missing[path.Clean(layer)] = true
	}

	out := tar.NewWriter(w)
	err := walkArchive(archive, func(file archiveFile) error {
		if !missing[file.name] {
			return nil
		}
		delete(missing, file.name)
		return addFile(out, file)
	})
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return fmt.Errorf("the release's airgap archive lacks %.200q", slices.Sorted(maps.Keys(missing))[0])
	}

	manifest, err := json.Marshal([]savedImage{image})
	if err != nil {
		return err
	}
	manifestFile := archiveFile{name: manifestName, size: int64(len(manifest)), content: bytes.NewReader(manifest)}
	if err := addFile(out, manifestFile); err != nil {
		return err
	}
	return out.Close()
}

// archiveFile is a regular file in a tar archive.
type archiveFile struct {
	name    string
	size    int64
	content io.Reader
}

func addFile(out *tar.Writer, file archiveFile) error {
	if err := out.WriteHeader(&tar.Header{Name: file.name, Size: file.size, Mode: 0o644}); err != nil {
		return err
	}
	_, err := io.CopyN(out, file.content, file.size)
	return err
}

// walkArchive calls visit for each regular file in a .tar.zst.
func walkArchive(archive string, visit func(archiveFile) error) error {
	compressed, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer compressed.Close()
	unpacked, err := zstd.NewReader(compressed)
	if err != nil {
		return err
	}
	defer unpacked.Close()

	entries := tar.NewReader(unpacked)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		if err := visit(archiveFile{name: path.Clean(header.Name), size: header.Size, content: entries}); err != nil {
			return err
		}
	}
}
