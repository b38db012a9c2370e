package k3s

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/wgjoin/wgjoin/internal/disk"
)

// BundledTools is the folder of the programs that k3s falls back on, such as iptables.
func (a Agent) BundledTools() string { return filepath.Join(a.Root, a.DataDir, "data/current/bin/aux") }

// Volumes is where k3s's local-path provisioner keeps persistent volumes.
func (a Agent) Volumes() string { return filepath.Join(a.Root, a.DataDir, "storage") }

// Leftovers lists what k3s has made for itself, and makes again at its next start: its unpacked programs, and the
// state of containerd and the kubelet. It leaves out what people put among those: images and containerd's templates.
func (a Agent) Leftovers() (paths []string) {
	for _, dir := range []string{a.file(""), filepath.Join(a.Root, KubeletDir)} { // Either may be a mount.
		entries, _ := os.ReadDir(dir) // No folder, no files.
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); path != a.file("images") && !holdsTemplate(path) {
				paths = append(paths, path)
			}
		}
	}
	paths = append(paths, filepath.Join(a.Root, a.DataDir, "data"), filepath.Join(a.Root, "/run/k3s"))
	return slices.DeleteFunc(paths, func(path string) bool { return !disk.Exists(path) })
}

func holdsTemplate(dir string) bool {
	templates, _ := fs.Glob(os.DirFS(dir), "containerd/*.tmpl") // The pattern is sound.
	return len(templates) > 0
}

// RemoveTrees deletes these files and folders. It fails for one that has a mount in it, which may be a volume.
func RemoveTrees(paths ...string) (failures error) {
	for _, path := range paths {
		parent, err := filepath.EvalSymlinks(filepath.Dir(path))
		var mounts []*mountinfo.Info
		if err == nil {
			mounts, err = mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(parent, filepath.Base(path))))
		}
		if len(mounts) > 0 {
			err = fmt.Errorf("%s stays, since something is mounted at %s", path, mounts[0].Mountpoint)
		} else if err == nil {
			err = os.RemoveAll(path)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
