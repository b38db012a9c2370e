package host

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/systemd"
)

// What others have set up on the machine, and stands in k3s's way or starts it.

// K3sUnit is an enabled unit that starts k3s.
type K3sUnit struct {
	Unit systemd.Unit
	Role k3s.Role
}

// K3sUnits lists them. A boot is in a hurry, so of packages' units it reads only those with k3s in their name.
func K3sUnits(root Root) (units []K3sUnit) {
	const dir = "/etc/systemd/system"
	links, _ := fs.Glob(os.DirFS(root.At(dir)), "*.*s/*.service") // .wants and .requires; the pattern is sound.
	seen := map[systemd.Unit]bool{systemd.Service: true, systemd.Hub: true}
	for _, link := range links {
		unit := systemd.Unit(path.Base(link))
		file := unit
		if template, _, found := strings.Cut(string(unit), "@"); found && !unit.Installed(string(root)) {
			file = systemd.Unit(template + "@.service")
		}
		if seen[unit] || !strings.Contains(string(unit), "k3s") && !root.Has(dir+"/"+string(file)) {
			continue
		}
		seen[unit] = true
		if role := roleOf(root, file); role != "" {
			units = append(units, K3sUnit{unit, role})
		}
	}
	return units
}

func roleOf(root Root, unit systemd.Unit) k3s.Role {
	command, _ := unit.Command(string(root)) // One that cannot be read is judged by its name.
	role := k3s.RoleInCommand(command.Words)
	for _, word := range command.Words[:min(len(command.Words), 2)] { // A script, or a shell and its script.
		if info, err := os.Stat(root.At(word)); role == "" && err == nil && info.Mode().IsRegular() &&
			path.IsAbs(word) && info.Size() < maxScript {
			script, _ := os.ReadFile(root.At(word))
			role = k3s.RoleInScript(textfile.Clean(script))
		}
	}
	if role == "" && unit == systemd.K3sServer {
		return k3s.RoleServer
	}
	return role
}

// maxScript is far below the size of a program.
const maxScript = 32 << 10

// StartsServer reports whether a k3s server starts at boot, in a unit of any name.
func StartsServer(root Root) bool {
	return slices.ContainsFunc(K3sUnits(root), func(u K3sUnit) bool { return u.Role == k3s.RoleServer })
}

// ServerUnit returns the unit that starts the k3s server, which is k3s.service unless only another does.
func ServerUnit(root Root) systemd.Unit {
	servers := slices.DeleteFunc(K3sUnits(root), func(u K3sUnit) bool { return u.Role != k3s.RoleServer })
	if len(servers) == 1 {
		return servers[0].Unit
	}
	return systemd.K3sServer
}

// Rivals reports each unit that would start a k3s beside own, which has this role.
func Rivals(root Root, own systemd.Unit, role k3s.Role) (problems fault.Problems) {
	for _, other := range K3sUnits(root) {
		fix := "run: systemctl disable --now " + string(other.Unit)
		if other.Role == role {
			fix += fmt.Sprintf("; and to keep its flags, rename its file, and any drop-ins, to %s", own)
		}
		if other.Unit != own {
			problems.Add(string(other.Unit), "systemd",
				fmt.Errorf("starts a k3s %s, and wgjoin runs k3s as %s; %s", other.Role, own, fix))
		}
	}
	return problems
}

// VPNVariables reports those in a unit's environment that give k3s a VPN of its own.
func VPNVariables(unit systemd.Unit, command systemd.Command) (problems fault.Problems) {
	for _, flag := range []k3s.FlagName{k3s.FlagVPNAuth, k3s.FlagVPNAuthFile} {
		variable := "K3S_" + strings.ToUpper(strings.ReplaceAll(string(flag), "-", "_"))
		problems.Add(variable, string(unit), k3s.Flag{Name: flag, Value: command.Env[variable]}.CheckVPN())
	}
	return problems
}

// Warnings name what is enabled here, and may break the pod network.
func Warnings(root Root) []string {
	const service, timer systemd.Unit = "nm-cloud-setup.service", "nm-cloud-setup.timer"
	if !service.Enabled(string(root)) && !timer.Enabled(string(root)) {
		return nil
	}
	return []string{fmt.Sprintf("NetworkManager's nm-cloud-setup is enabled, and its routing rules can cut pods off; "+
		"run `systemctl disable %s %s`, and reboot", service, timer)}
}

// HowToUninstall says how to remove a k3s that something else has installed as this unit.
func HowToUninstall(root Root, unit systemd.Unit) string {
	for _, dir := range []string{"/usr/local/bin/", "/opt/bin/"} {
		if script := dir + strings.TrimSuffix(string(unit), ".service") + "-uninstall.sh"; root.Has(script) {
			return "run " + script
		}
	}
	return "disable and remove " + string(unit)
}
