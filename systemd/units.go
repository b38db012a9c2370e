// Package systemd holds wgjoin's unit files, reads the k3s unit that the official
// installer wrote, and talks to systemd over D-Bus and its notify socket. It runs no systemctl.
package systemd

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Unit is a unit's full name.
type Unit string

// The units that wgjoin writes or looks at.
const (
	Service   Unit = "wgjoin.service"
	Hub       Unit = "wgjoin-hub.service"
	K3sAgent  Unit = "k3s-agent.service"
	K3sServer Unit = "k3s.service"
)

// WGQuick returns the unit with which wg-quick runs a link.
func WGQuick(link string) Unit { return Unit("wg-quick@" + link + ".service") }

const (
	adminDir   = "/etc/systemd/system"
	dropInName = "wgjoin.conf"
	// ownMark starts every file that wgjoin writes for systemd.
	ownMark = "# Written by wgjoin"
)

// unitDirs returns where systemd looks for units, strongest first.
func unitDirs() []string {
	return []string{
		adminDir,
		"/run/systemd/system",
		"/usr/local/lib/systemd/system",
		"/usr/lib/systemd/system",
		"/lib/systemd/system",
	}
}

// Installed reports whether the unit has a file under root.
func (u Unit) Installed(root string) bool { return u.find(root) != "" }

// find returns the unit's file under root, or "" if the unit has none or is masked.
func (u Unit) find(root string) string {
	for _, dir := range unitDirs() {
		path := filepath.Join(root, dir, string(u))
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() { // A masked unit is a link to /dev/null.
			return ""
		}
		return path
	}
	return ""
}

// Enabled reports whether some target under root pulls the unit in at boot.
func (u Unit) Enabled(root string) bool {
	dir := os.DirFS(filepath.Join(root, adminDir))
	wanted, _ := fs.Glob(dir, "*.wants/"+string(u)) // Glob fails only on a name that no unit can have.
	required, _ := fs.Glob(dir, "*.requires/"+string(u))
	return len(wanted)+len(required) > 0
}
