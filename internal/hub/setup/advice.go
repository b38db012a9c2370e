package setup

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
)

// advice is what only the operator can do.
func (s *setup) advice() (next []string) {
	c, add := s.config, func(format string, args ...any) { next = append(next, fmt.Sprintf(format, args...)) }
	add("Open TCP %d and UDP %[1]d to the internet at your provider's firewall. Workers need no other port.", c.Port)
	if commands := firewallCommands(c, s.findFirewalls()); len(commands) > 0 {
		add("This machine's own firewall may stop workers. Let them in with:\n  %s", strings.Join(commands, "\n  "))
	}
	if !c.PublicAPI {
		add("The API's port %d is closed on the public interfaces. "+
			"Use kubectl here or through SSH, or run this again with --public-api.", c.APIPort)
	}
	if s.old != nil && s.old.Endpoint() != c.Endpoint() {
		add("The hub's address has changed: give workers the new one, in their user data or with `wgjoin up --hub`.")
	}
	if s.server.hasRun && s.backup == nil && len(s.own.KubeletArg) == 0 && s.server.value(k3s.FlagProviderID) == "" {
		add("This server's Node has k3s's own provider ID. " +
			"For a cluster-autoscaler before 1.33, run: wgjoin provider-id repair")
	}
	if s.NoStart {
		add("Start `wgjoin hub serve`, and then `k3s server`.")
	}
	add("Back up both `wgjoin hub backup FILE` (it covers %s) and k3s's %s/server. "+
		"Workers can return only to a hub that has both.", host.HubState, c.DataDir)
	return next
}

// firewalls are the ones on this machine that the hub does not mend by itself.
type firewalls struct {
	ufw, firewalld, legacy bool
	input                  []firewall.Chain
}

var ufwEnabled = regexp.MustCompile(`(?m)^ENABLED=yes`)

func (s *setup) findFirewalls() firewalls {
	ufw, _ := os.ReadFile(s.Root.At("/etc/ufw/ufw.conf"))
	legacy, _ := os.ReadFile("/proc/net/ip_tables_names")
	input, _ := firewall.DroppingInput() // Without nftables, or without root, there are none to see.
	return firewalls{
		ufw:       ufwEnabled.Match(ufw),
		firewalld: systemd.Unit("firewalld.service").Enabled(string(s.Root)),
		legacy:    slices.Contains(strings.Fields(string(legacy)), "filter"),
		input:     input,
	}
}

// firewallCommands lets in enrolment, the tunnel, and on the tunnel the API, VXLAN and the kubelet.
// As k3s asks, it also lets in all that comes from the pods' and the services' ranges.
func firewallCommands(c config.Config, found firewalls) (commands []string) {
	add := func(format string, args ...any) { commands = append(commands, fmt.Sprintf(format, args...)) }
	link, network := c.Interface, c.Address.Masked()
	fromCluster := func(format string, args ...any) {
		for _, source := range slices.Concat(c.PodRanges, c.ServiceRanges) {
			if source.Addr().Is4() {
				add(format, append(args, source)...)
			}
		}
	}
	iptables := func(program string) {
		add("%s -I INPUT -p tcp --dport %d -j ACCEPT; %[1]s -I INPUT -p udp --dport %[2]d -j ACCEPT", program, c.Port)
		add("%s -I INPUT -i %s -p tcp -m multiport --dports %d,10250 -j ACCEPT; "+
			"%[1]s -I INPUT -i %[2]s -p udp --dport 8472 -j ACCEPT", program, link, c.APIPort)
		fromCluster("%s -I INPUT -s %s -j ACCEPT", program)
	}
	switch {
	case found.ufw:
		add("ufw allow %d", c.Port)
		add("ufw allow in on %s to any port %d,10250 proto tcp; "+
			"ufw allow in on %[1]s to any port 8472 proto udp", link, c.APIPort)
		add("ufw route allow in on %s out on %[1]s", link)
		fromCluster("ufw allow from %s")
		return commands
	case found.firewalld:
		add("firewall-cmd --permanent --add-port=%d/tcp --add-port=%[1]d/udp", c.Port)
		add("firewall-cmd --permanent --new-zone=wgjoin")
		add("firewall-cmd --permanent --zone=wgjoin --add-interface=%s", link)
		add("firewall-cmd --permanent --zone=wgjoin --add-port=%d/tcp --add-port=10250/tcp "+
			"--add-port=8472/udp --add-protocol=icmp --add-forward", c.APIPort)
		fromCluster("firewall-cmd --permanent --zone=trusted --add-source=%s")
		add("firewall-cmd --reload")
		return commands
	case found.legacy:
		iptables("iptables-legacy")
		add("iptables-legacy -I FORWARD -i %s -o %[1]s -j ACCEPT", link)
	}
	for _, chain := range found.input {
		if chain == (firewall.Chain{Family: "ip", Table: "filter", Name: "INPUT"}) {
			iptables("iptables")
			continue
		}
		add("nft insert rule %s meta l4proto '{ tcp, udp }' th dport %d accept", chain, c.Port)
		add("nft insert rule %s iifname %s ip saddr %s "+
			"meta l4proto . th dport '{ tcp . %d, tcp . 10250, udp . 8472 }' accept", chain, link, network, c.APIPort)
		fromCluster("nft insert rule %s ip saddr %s accept", chain)
	}
	return commands
}
