// Package host plans what a worker and the hub both need of a machine: this binary, a service that runs it, and k3s.
package host

import (
	"os"

	"github.com/wgjoin/wgjoin/internal/fault"
)

const (
	// K3sPath is where a downloaded k3s goes.
	K3sPath = "/usr/local/bin/k3s"
	// WorkerConfig holds a worker's settings.
	WorkerConfig = "/etc/wgjoin/config.yaml"
	// EnvFile holds the flags that its k3s gets from them.
	EnvFile = "/etc/wgjoin/k3s-install.env"
	// EditLock keeps apart the commands that change the machine.
	EditLock = "/run/wgjoin/edit.lock"
	// NodeState is a worker's state, so a machine that has it is no hub.
	NodeState = "/var/lib/wgjoin/node.json"
)

// RequireRoot fails for any other user.
func RequireRoot(command string) error {
	if os.Geteuid() != 0 {
		return &fault.Error{Kind: fault.Invalid, What: "wgjoin " + command + " needs root", Fix: "run it with sudo"}
	}
	return nil
}
