package lab

import (
	"os"

	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// InstallEnv is the file from which k3s gets its flags.
const InstallEnv = "/etc/wgjoin/k3s-install.env"

// StartK3s does on a host without systemd what the k3s drop-in does, and waits until the Node exists.
func (h *Host) StartK3s() *Process {
	h.t.Helper()
	p := h.Start("sh", "-c", "set -af; . "+InstallEnv+"; exec k3s $INSTALL_K3S_EXEC")
	p.Await("k3s agent is up and running")
	return p
}

// Set gives the host's stand-in k3s a quirk, until unset is called.
func (h *Host) Set(quirk standin.Quirk) (unset func()) {
	path := string(quirk)
	h.Write(path, "")
	return func() {
		h.Do(func() error { return os.Remove(path) })
	}
}
