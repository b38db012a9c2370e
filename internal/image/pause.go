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

// A release's airgap archive says which pause image that k3s wants, and has a checksum. So the image is cut out of
// that, and wgjoin needs neither a table of versions nor a registry.

const manifestName = "manifest.json"

// savedImage is one image in the manifest of a `docker save`. It names its files in the same archive.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

var errNoPause = errors.New("the release's airgap archive has no pause image")

func isPause(tag string) bool { return strings.Contains(tag, "pause:") }

// walk calls visit for each plain file of a .tar.zst.
func walk(archive string, visit func(name string, size int64, content io.Reader) error) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unpacked, err := zstd.NewReader(file)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	for entries := tar.NewReader(unpacked); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = visit(path.Clean(header.Name), header.Size, entries)
		}
		if err != nil {
			return err
		}
	}
}

func findPause(archive string) (none savedImage, _ error) {
	var images []savedImage
	err := walk(archive, func(name string, _ int64, content io.Reader) error {
		if name != manifestName {
			return nil
		}
		return json.NewDecoder(io.LimitReader(content, textfile.MaxSize)).Decode(&images)
	})
	if err != nil {
		return none, fmt.Errorf("the release's airgap archive cannot be read: %w", err)
	}
	for _, image := range images {
		if slices.ContainsFunc(image.RepoTags, isPause) {
			return image, nil
		}
	}
	return none, errNoPause
}

// cutPause writes an archive of the pause image alone, whole or not at all.
func cutPause(archive, target string) error {
	image, err := findPause(archive)
	if err != nil {
		return err
	}
	manifest, err := json.Marshal([]savedImage{image})
	if err != nil {
		return err
	}
	missing := map[string]bool{}
	for _, name := range append(image.Layers, image.Config) {
		missing[path.Clean(name)] = true
	}
	return disk.Fill(target, 0o644, func(file io.Writer) error {
		out := tar.NewWriter(file)
		add := func(name string, size int64, content io.Reader) error {
			err := out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644})
			if err == nil {
				_, err = io.CopyN(out, content, size)
			}
			return err
		}
		err := walk(archive, func(name string, size int64, content io.Reader) error {
			if !missing[name] {
				return nil
			}
			delete(missing, name)
			return add(name, size, content)
		})
		if err == nil && len(missing) > 0 {
			err = fmt.Errorf("the release's airgap archive lacks %.200q", slices.Sorted(maps.Keys(missing))[0])
		}
		return errors.Join(err, add(manifestName, int64(len(manifest)), bytes.NewReader(manifest)), out.Close())
	})
}
