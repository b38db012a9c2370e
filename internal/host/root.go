package host

import (
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/systemd"
)

// Root is the prefix of wgjoin's and k3s's own files. It is empty on a real machine.
type Root string

// At returns where path is under the root.
func (r Root) At(path string) string { return filepath.Join(string(r), path) }

// Has reports whether anything is at path.
func (r Root) Has(path string) bool { return disk.Exists(r.At(path)) }

// Confines reports whether a folder, or the part of its path that exists, lies under the root once links are followed.
func (r Root) Confines(dir string) bool {
	top := r.At("/")
	existing := r.At(dir)
	for !disk.Exists(existing) && existing != top && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
	}

	resolvedTop, err := filepath.EvalSymlinks(top)
	if err != nil {
		return !disk.Exists(top) // A root that does not exist has no links either.
	}
	resolved, err := filepath.EvalSymlinks(existing)
	if err != nil {
		return false
	}
	within, err := filepath.Rel(resolvedTop, resolved)
	return err == nil && filepath.IsLocal(within)
}

// CheckConfined fails if a link would lead the removal of one of these files out of the root.
func (r Root) CheckConfined(paths ...string) error {
	if r == "" {
		return nil
	}
	for _, path := range paths {
		dir, _ := filepath.Split(path)
		if !r.Confines(dir) {
			return fault.Usage(r.At(dir)+" leads out of "+string(r), "make that link a relative one, or remove it")
		}
	}
	return nil
}

// Live reports whether the units under the root are those that systemd runs.
func (r Root) Live() bool { return r == "" && systemd.Booted() }
