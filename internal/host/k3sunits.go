package host

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	adminUnits = "/etc/systemd/system"
	// maxScript is far below the size of a compiled program.
	maxScript = 32 << 10
)

// K3sUnit is an enabled unit that starts k3s.
type K3sUnit struct {
	Unit systemd.Unit
	Role k3s.Role
}

// K3sUnits lists the enabled units that start k3s, whoever has written them.
func K3sUnits(root Root) []K3sUnit {
	// The pattern matches the .wants and .requires folders. Glob fails only on a malformed pattern.
	links, _ := fs.Glob(os.DirFS(root.At(adminUnits)), "*.*s/*.service")

	var units []K3sUnit
	seen := map[systemd.Unit]bool{systemd.Service: true, systemd.Hub: true}
	for _, link := range links {
		unit := systemd.Unit(path.Base(link))
		if seen[unit] {
			continue
		}
		seen[unit] = true

		// A boot is in a hurry, so of the units that packages have installed, only those named for k3s are read.
		file := fileOf(root, unit)
		if !strings.Contains(string(unit), "k3s") && !root.Has(path.Join(adminUnits, string(file))) {
			continue
		}
		if role := roleOf(root, file); role != "" {
			units = append(units, K3sUnit{Unit: unit, Role: role})
		}
	}
	return units
}

// fileOf returns the unit whose file describes unit: its template, if it is an instance with no file of its own.
func fileOf(root Root, unit systemd.Unit) systemd.Unit {
	template, _, isInstance := strings.Cut(string(unit), "@")
	if isInstance && !unit.Installed(string(root)) {
		return systemd.Unit(template + "@.service")
	}
	return unit
}

// roleOf returns the role in which a unit starts k3s, or "" if the unit does not start k3s.
func roleOf(root Root, unit systemd.Unit) k3s.Role {
	command, _ := unit.Command(string(root)) // A unit that cannot be read is judged by its name alone.
	if role := k3s.RoleInCommand(command.Words); role != "" {
		return role
	}

	// The command may be a script, or a shell and its script.
	for _, word := range command.Words[:min(len(command.Words), 2)] {
		if role := roleInScript(root, word); role != "" {
			return role
		}
	}

	if unit == systemd.K3sServer {
		return k3s.RoleServer
	}
	return ""
}

func roleInScript(root Root, file string) k3s.Role {
	if !path.IsAbs(file) {
		return ""
	}
	info, err := os.Stat(root.At(file))
	if err != nil || !info.Mode().IsRegular() || info.Size() >= maxScript {
		return ""
	}
	script, err := os.ReadFile(root.At(file))
	if err != nil {
		return ""
	}
	return k3s.RoleInScript(textfile.Clean(script))
}

func serverUnits(root Root) []systemd.Unit {
	var servers []systemd.Unit
	for _, each := range K3sUnits(root) {
		if each.Role == k3s.RoleServer {
			servers = append(servers, each.Unit)
		}
	}
	return servers
}

// StartsServer reports whether a k3s server starts at boot, in a unit of any name.
func StartsServer(root Root) bool { return len(serverUnits(root)) > 0 }

// ServerUnit returns the unit that starts the k3s server. That is k3s.service, unless one other unit alone does so.
func ServerUnit(root Root) systemd.Unit {
	if servers := serverUnits(root); len(servers) == 1 {
		return servers[0]
	}
	return systemd.K3sServer
}

// HowToUninstall says how to remove a k3s that something else has installed as this unit.
func HowToUninstall(root Root, unit systemd.Unit) string {
	name := strings.TrimSuffix(string(unit), ".service")
	for _, dir := range []string{"/usr/local/bin", "/opt/bin"} {
		script := path.Join(dir, name+"-uninstall.sh")
		if root.Has(script) {
			return "run " + script
		}
	}
	return "disable and remove " + string(unit)
}
