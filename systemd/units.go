// Package systemd holds wgjoin's unit files, reads the k3s unit that the official
// installer wrote, and talks to systemd over D-Bus and its notify socket. It runs no systemctl.
package systemd

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
	ownMark    = "# Written by wgjoin"
)

// unitDirs are where units are looked for, strongest first.
var unitDirs = []string{
	adminDir, "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

//go:embed units
var embedded embed.FS

// File is a unit file or drop-in as it should be.
type File struct {
	Path    string
	Content []byte
}

// fileAt returns the embedded file with this name, for a place in the admin's folder, with each old text replaced.
func fileAt(place, name string, oldNew ...string) File {
	text, _ := embedded.ReadFile("units/" + name) // The tests use each name.
	return File{filepath.Join(adminDir, place), []byte(strings.NewReplacer(oldNew...).Replace(string(text)))}
}

func unitFile(u Unit, oldNew ...string) File { return fileAt(string(u), string(u), oldNew...) }

// Ours reports whether the file that is now at f.Path under root was written by wgjoin.
func (f File) Ours(root string) bool {
	data, _ := os.ReadFile(filepath.Join(root, f.Path))
	return bytes.HasPrefix(data, []byte(ownMark))
}

// ServiceFile returns wgjoin.service. It finds wgjoin on systemd's own search path.
func ServiceFile() File { return unitFile(Service) }

// K3sAgentFile returns the unit for machines where the official installer has written none.
func K3sAgentFile() File { return unitFile(K3sAgent) }

// K3sDropIn returns the drop-in that runs binary with the install env's flags, once wgjoin
// allows it. k3s starts after, and stops before, wgjoin and any units that are given.
func K3sDropIn(binary string, after ...Unit) File {
	order := "After=" + string(Service)
	all := order
	for _, unit := range after {
		all += " " + string(unit)
	}
	return fileAt(string(K3sAgent)+".d/"+dropInName, dropInName,
		order, all, "ExecStart=/usr/local/bin/k3s", "ExecStart="+binary)
}

// HubFile returns wgjoin-hub.service.
func HubFile() File { return unitFile(Hub) }

// K3sServerFile returns the unit that runs binary as a server, where the official installer has written none.
func K3sServerFile(binary string) File { return unitFile(K3sServer, "/usr/local/bin/k3s", binary) }

// K3sServerDropIn returns the drop-in that starts the server after the hub's link is up.
func K3sServerDropIn() File { return fileAt(string(K3sServer)+".d/"+dropInName, "wgjoin-hub.conf") }

// Installed reports whether the unit has a file under root.
func (u Unit) Installed(root string) bool { return u.find(root) != "" }

func (u Unit) find(root string) string {
	for _, dir := range unitDirs {
		// A masked unit is a link to /dev/null.
		if info, err := os.Stat(filepath.Join(root, dir, string(u))); err == nil {
			if !info.Mode().IsRegular() {
				return ""
			}
			return filepath.Join(root, dir, string(u))
		}
	}
	return ""
}

// Enabled reports whether some target under root pulls the unit in at boot.
func (u Unit) Enabled(root string) bool {
	dir := os.DirFS(filepath.Join(root, adminDir))
	wanted, _ := fs.Glob(dir, "*.wants/"+string(u)) // It fails only on a name that no unit can have.
	required, _ := fs.Glob(dir, "*.requires/"+string(u))
	return len(wanted)+len(required) > 0
}
