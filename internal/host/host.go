// Package host is this machine: where wgjoin's files are, and what a worker and the hub both install on it.
package host

import (
	"errors"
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
	HubConfig = "/etc/wgjoin/hub.yaml"
	HubState  = "/var/lib/wgjoin/hub"
	// EditLock lets only one command at a time change the machine.
	EditLock = "/run/wgjoin/edit.lock"
)

// Root is the prefix of wgjoin's and k3s's own files. It is empty on a real machine.
type Root string

// At returns where path is under the root.
func (r Root) At(path string) string { return filepath.Join(string(r), path) }

// Has reports whether anything is at path.
func (r Root) Has(path string) bool { return disk.Exists(r.At(path)) }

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
