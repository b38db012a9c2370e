package host

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// ConflictingUnits reports each unit that would start a k3s beside own, the unit in which wgjoin runs k3s in this role.
func ConflictingUnits(root Root, own systemd.Unit, role k3s.Role) fault.Problems {
	var problems fault.Problems
	for _, other := range K3sUnits(root) {
		if other.Unit == own {
			continue
		}
		fix := "run: systemctl disable --now " + string(other.Unit)
		if other.Role == role {
			fix += fmt.Sprintf("; and to keep its flags, rename its file, and any drop-ins, to %s", own)
		}
		problems.Add(string(other.Unit), "systemd",
			fmt.Errorf("starts a k3s %s, and wgjoin runs k3s as %s; %s", other.Role, own, fix))
	}
	return problems
}

// VPNVariables reports the variables in a unit's environment that give k3s a VPN of its own.
func VPNVariables(unit systemd.Unit, command systemd.Command) fault.Problems {
	var problems fault.Problems
	for _, name := range []k3s.FlagName{k3s.FlagVPNAuth, k3s.FlagVPNAuthFile} {
		variable := "K3S_" + strings.ToUpper(strings.ReplaceAll(string(name), "-", "_"))
		flag := k3s.Flag{Name: name, Value: command.Env[variable]}
		problems.Add(variable, string(unit), flag.CheckVPN())
	}
	return problems
}

// Warnings name the services that are enabled here and may break the pod network.
func Warnings(root Root) []string {
	const (
		service systemd.Unit = "nm-cloud-setup.service"
		timer   systemd.Unit = "nm-cloud-setup.timer"
	)
	if !service.Enabled(string(root)) && !timer.Enabled(string(root)) {
		return nil
	}
	return []string{fmt.Sprintf("NetworkManager's nm-cloud-setup is enabled, and its routing rules can cut pods off; "+
		"run `systemctl disable %s %s`, and reboot", service, timer)}
}

// RunByOthers reports whether something other than wgjoin has made a link, or wg-quick will at the next boot.
func RunByOthers(root Root, link string) bool {
	// A link that cannot be read is reported when it is used, and package wireguard never changes another's link.
	status, _ := wireguard.Inspect(link, netip.Addr{})
	return status.Foreign || systemd.WGQuick(link).Enabled(string(root))
}
