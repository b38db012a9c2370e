// Package systemd holds wgjoin's unit files, reads the k3s unit that the official
// installer wrote, and talks to systemd over D-Bus and its notify socket. It runs no systemctl.
package systemd

import (
	"bytes"
	_ "embed"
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

var (
	//go:embed units/wgjoin.service
	serviceText string
	//go:embed units/k3s-agent.service
	k3sAgentText string
	//go:embed units/wgjoin.conf
	dropInText string
	//go:embed units/wgjoin-hub.service
	hubText string
	//go:embed units/k3s.service
	k3sServerText string
	//go:embed units/wgjoin-hub.conf
	serverDropInText string
)

// File is a unit file or drop-in as it should be.
type File struct {
	Path    string
	Content []byte
}

func unitFile(u Unit, text string) File {
	return File{filepath.Join(adminDir, string(u)), []byte(text)}
}

func dropIn(u Unit, text string) File {
	return File{filepath.Join(adminDir, string(u)+".d", dropInName), []byte(text)}
}

// Ours reports whether the file that is now at f.Path under root was written by wgjoin.
func (f File) Ours(root string) bool {
	data, _ := os.ReadFile(filepath.Join(root, f.Path))
	return bytes.HasPrefix(data, []byte(ownMark))
}

// ServiceFile returns wgjoin.service. It finds wgjoin on systemd's own search path.
func ServiceFile() File { return unitFile(Service, serviceText) }

// K3sAgentFile returns the unit for machines where the official installer has written none.
func K3sAgentFile() File { return unitFile(K3sAgent, k3sAgentText) }

// K3sDropIn returns the drop-in that runs binary with the install env's flags, once wgjoin
// allows it. k3s starts after, and stops before, wgjoin and any units that are given.
func K3sDropIn(binary string, after ...Unit) File {
	order := "After=" + string(Service)
	all := order
	for _, unit := range after {
		all += " " + string(unit)
	}
	text := strings.NewReplacer(order, all, "ExecStart=/usr/local/bin/k3s", "ExecStart="+binary).Replace(dropInText)
	return dropIn(K3sAgent, text)
}

// HubFile returns wgjoin-hub.service.
func HubFile() File { return unitFile(Hub, hubText) }

// K3sServerFile returns the unit that runs binary as a server, where the official installer has written none.
func K3sServerFile(binary string) File {
	return unitFile(K3sServer, strings.Replace(k3sServerText, "/usr/local/bin/k3s", binary, 1))
}

// K3sServerDropIn returns the drop-in that starts the server after the hub's link is up.
func K3sServerDropIn() File { return dropIn(K3sServer, serverDropInText) }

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
	dir := filepath.Join(root, adminDir)
	entries, _ := os.ReadDir(dir) // No folder, nothing enabled.
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".wants" || ext == ".requires" {
			if _, err := os.Lstat(filepath.Join(dir, entry.Name(), string(u))); err == nil {
				return true
			}
		}
	}
	return false
}
