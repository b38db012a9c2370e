// Package hostfirewall finds the operator's own firewalls on the hub's machine, which wgjoin does not change, and
// writes the commands that let the cluster through them.
package hostfirewall

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/systemd"
)

// Found are the firewalls on a machine.
type Found struct {
	UFW            bool
	Firewalld      bool
	LegacyIPTables bool
	// Input are the nftables chains that drop incoming packets unless told otherwise.
	Input []firewall.Chain
}

// Find looks at the files under root, and at the running kernel. It is only for advice, so it passes over what it
// cannot read, as without nftables or without root's rights.
func Find(root host.Root, ipv6 bool) Found {
	ufw, _ := os.ReadFile(root.At("/etc/ufw/ufw.conf"))
	legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names")
	input, _ := firewall.DroppingInput(ipv6)
	return Found{
		UFW:            strings.Contains("\n"+string(ufw), "\nENABLED=yes"),
		Firewalld:      systemd.Unit("firewalld.service").Enabled(string(root)),
		LegacyIPTables: slices.Contains(strings.Fields(string(legacyTables)), "filter"),
		Input:          input,
	}
}

// Traffic is what a hub's machine must let in, beside VXLAN on the tunnel.
type Traffic struct {
	// Port takes enrolments over TCP, and the tunnel over UDP.
	Port int
	// Link is the tunnel's, and TunnelTCP are the ports that are called through it.
	Link      string
	TunnelTCP []firewall.Port
	// Sources are the pods' and the services' ranges. k3s asks that all from them be let in.
	Sources []netip.Prefix
}

// Commands returns the shell commands that let the traffic through the firewalls that were found. ufw and firewalld
// make the chains that the others would change, so either has the last word.
func (f Found) Commands(t Traffic) []string {
	if f.UFW {
		return ufwCommands(t)
	}
	if f.Firewalld {
		return firewalldCommands(t)
	}

	var commands []string
	if f.LegacyIPTables {
		commands = iptablesCommands(t, "iptables-legacy", "ip")
		commands = append(commands, fmt.Sprintf("iptables-legacy -I FORWARD -i %s -o %[1]s -j ACCEPT", t.Link))
	}
	for _, chain := range f.Input {
		if chain.Table == "filter" && chain.Name == "INPUT" && chain.Family != "inet" {
			commands = append(commands, iptablesCommands(t, chain.Family+"tables", chain.Family)...)
		} else {
			commands = append(commands, nftCommands(t, chain)...)
		}
	}
	return commands
}

func ufwCommands(t Traffic) []string {
	commands := []string{
		fmt.Sprintf("ufw allow %d", t.Port),
		fmt.Sprintf("ufw allow in on %s to any port %s proto tcp; ufw allow in on %[1]s to any port 8472 proto udp",
			t.Link, joinPorts(t.TunnelTCP, "%d", ",")),
		fmt.Sprintf("ufw route allow in on %s out on %[1]s", t.Link),
	}
	for _, source := range t.Sources {
		commands = append(commands, fmt.Sprintf("ufw allow from %s", source))
	}
	return commands
}

func firewalldCommands(t Traffic) []string {
	const permanent = "firewall-cmd --permanent "
	commands := []string{
		fmt.Sprintf(permanent+"--add-port=%d/tcp --add-port=%[1]d/udp", t.Port),
		permanent + "--new-zone=wgjoin",
		permanent + "--zone=wgjoin --add-interface=" + t.Link,
		fmt.Sprintf(permanent+"--zone=wgjoin %s --add-port=8472/udp --add-protocol=icmp --add-forward",
			joinPorts(t.TunnelTCP, "--add-port=%d/tcp", " ")),
	}
	for _, source := range t.Sources {
		commands = append(commands, fmt.Sprintf(permanent+"--zone=trusted --add-source=%s", source))
	}
	return append(commands, "firewall-cmd --reload")
}

func iptablesCommands(t Traffic, program, family string) []string {
	commands := []string{
		fmt.Sprintf("%s -I INPUT -p tcp --dport %d -j ACCEPT; %[1]s -I INPUT -p udp --dport %[2]d -j ACCEPT",
			program, t.Port),
		fmt.Sprintf("%s -I INPUT -i %s -p tcp -m multiport --dports %s -j ACCEPT; "+
			"%[1]s -I INPUT -i %[2]s -p udp --dport 8472 -j ACCEPT",
			program, t.Link, joinPorts(t.TunnelTCP, "%d", ",")),
	}
	for _, source := range t.Sources {
		if familyOf(source) == family {
			commands = append(commands, fmt.Sprintf("%s -I INPUT -s %s -j ACCEPT", program, source))
		}
	}
	return commands
}

func nftCommands(t Traffic, chain firewall.Chain) []string {
	commands := []string{
		fmt.Sprintf("nft insert rule %s meta l4proto '{ tcp, udp }' th dport %d accept", chain, t.Port),
		fmt.Sprintf("nft insert rule %s iifname %s meta l4proto . th dport '{ %s, udp . 8472 }' accept",
			chain, t.Link, joinPorts(t.TunnelTCP, "tcp . %d", ", ")),
	}
	for _, source := range t.Sources {
		family := familyOf(source)
		if chain.Family == family || chain.Family == "inet" {
			commands = append(commands, fmt.Sprintf("nft insert rule %s %s saddr %s accept", chain, family, source))
		}
	}
	return commands
}

func joinPorts(ports []firewall.Port, format, separator string) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = fmt.Sprintf(format, port.Number)
	}
	return strings.Join(texts, separator)
}

// familyOf returns nftables' word for a range's family.
func familyOf(prefix netip.Prefix) string {
	if prefix.Addr().Is4() {
		return "ip"
	}
	return "ip6"
}
