// Package host is this machine: where wgjoin's files are, and what a worker and the hub both install on it.
package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/systemd"
)

// Files that more than one package knows of.
const (
	// K3sPath is where a downloaded k3s goes.
	K3sPath = "/usr/local/bin/k3s"
	// WorkerConfig holds a worker's settings, and EnvFile the flags that its k3s gets from them.
	WorkerConfig = "/etc/wgjoin/config.yaml"
	EnvFile      = "/etc/wgjoin/k3s-install.env"
	// NodeState is a worker's state, so a machine that has it is no hub.
	NodeState = "/var/lib/wgjoin/node.json"
	// HubConfig holds the hub's settings, so a machine that has it is no worker.
	HubConfig   = "/etc/wgjoin/hub.yaml"
	HubState    = "/var/lib/wgjoin/hub"
	HubDatabase = HubState + "/hub.db"
	// PausedK3s is there while a command has stopped the server. If that command is killed, the hub starts it again.
	PausedK3s = "/run/wgjoin-hub/k3s-paused"
	// EditLock lets only one command at a time change the machine.
	EditLock = "/run/wgjoin/edit.lock"
)

// Root is the prefix of wgjoin's and k3s's own files. It is empty on a real machine.
type Root string

// At returns where path is under the root.
func (r Root) At(path string) string { return filepath.Join(string(r), path) }

// Has reports whether anything is at path.
func (r Root) Has(path string) bool { return disk.Exists(r.At(path)) }

// Confines reports whether a folder, or the part of its path that exists, lies under the root once links are followed.
func (r Root) Confines(dir string) bool {
	root, _ := filepath.EvalSymlinks(r.At("/")) // A root that does not exist has no links either.
	path := r.At(dir)
	for !disk.Exists(path) && path != r.At("/") && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	resolved, _ := filepath.EvalSymlinks(path)
	within, err := filepath.Rel(root, resolved)
	return err == nil && filepath.IsLocal(within)
}

// CheckConfined fails if a link would lead the removal of one of these files out of the root.
func (r Root) CheckConfined(paths ...string) error {
	for _, path := range paths {
		if dir, _ := filepath.Split(path); r != "" && !r.Confines(dir) {
			return fault.Usage(r.At(dir)+" leads out of "+string(r), "make that link a relative one, or remove it")
		}
	}
	return nil
}

// Live reports whether the units under the root are those that systemd runs.
func (r Root) Live() bool { return r == "" && systemd.Booted() }

// RequireRoot fails for any other user.
func RequireRoot(command string) error {
	if os.Geteuid() != 0 {
		return fault.Usage("wgjoin "+command+" needs root", "run it with sudo")
	}
	return nil
}

// UnlessUnprivileged returns err, unless it is a permission error and the caller is not root, as in a dry run.
func UnlessUnprivileged(err error) error {
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		return nil
	}
	return err
}

// Hardware returns a digest of the ID that the firmware gives this machine, or "" if there is none. A copy of
// the disk does not carry it along. Only root can read it.
func Hardware() string {
	id, err := os.ReadFile("/sys/class/dmi/id/product_uuid")
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(bytes.ToLower(id)))
}
