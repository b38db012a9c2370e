package setup

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// advice is what only the operator can do.
func (s *setup) advice(ctx context.Context) (next []string) {
	c, add := s.config, func(format string, args ...any) { next = append(next, fmt.Sprintf(format, args...)) }
	next = []string{}
	if s.backup != nil {
		next = append(next, renaming(s.formerName(), s.server.name)...)
	}
	first := s.old == nil // The rest is said once, or when it changes.
	if first || s.old.Port != c.Port {
		add("Open TCP %d and UDP %[1]d to the internet at your provider's firewall. Workers need no other port.",
			c.Port)
	}
	if commands := firewallCommands(c, s.findFirewalls(), s.several); len(commands) > 0 {
		whom := "workers"
		if s.several {
			whom += " and the other servers"
		}
		add("This machine's own firewall may stop %s. Let them in with:\n  %s", whom, strings.Join(commands, "\n  "))
	}
	if len(c.APIAllow) > 0 && (first || !slices.Equal(s.old.APIAllow, c.APIAllow)) {
		add("The API's port %d is open to %s only. Let them in at your provider's firewall too, and at any here.",
			c.APIPort, strings.Join(settings.Texts(c.APIAllow), ", "))
	} else if !c.PublicAPI && (first || s.old.PublicAPI) {
		add("The API's port %d is closed on the public interfaces. "+
			"For kubectl on a laptop, see `wgjoin hub peer add` and `wgjoin hub kubeconfig`.", c.APIPort)
	}
	if !first && s.old.Endpoint() != c.Endpoint() {
		add("The hub's address has changed. Running workers follow while the old one still leads here. " +
			"Put the new one in the user data, and in each peer's Endpoint.")
	}
	if !first && s.old.MTU != c.MTU {
		add("Running workers take the new MTU, and restart k3s. Pods keep their own until you restart them.")
	}
	if s.server.hasRun && s.backup == nil && len(s.own.KubeletArg) == 0 && s.server.value(k3s.FlagProviderID) == "" {
		add("This server's Node has k3s's own provider ID. " +
			"For a cluster-autoscaler before 1.33, run: wgjoin provider-id repair")
	}
	if c.Address6.IsValid() && (s.old == nil || !s.old.Address6.IsValid()) {
		add("IPv6 forwarding is on, as k3s needs it. If the kernel takes this machine's IPv6 route from " +
			"router advertisements, set net.ipv6.conf.LINK.accept_ra = 2, or that route will lapse.")
	}
	if s.NoStart {
		add("Start `wgjoin hub serve`, and then `k3s server`.")
	}
	if first {
		add("Back up both the hub and k3s, with: wgjoin hub backup --with-k3s FILE")
	}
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
	// Without nftables, or without root, there are none to see.
	input, _ := firewall.DroppingInput(s.config.Address6.IsValid())
	return firewalls{
		ufw:       ufwEnabled.Match(ufw),
		firewalld: systemd.Unit("firewalld.service").Enabled(string(s.Root)),
		legacy:    slices.Contains(strings.Fields(string(legacy)), "filter"),
		input:     input,
	}
}

// firewallCommands lets in enrolment, the tunnel, and on the tunnel the API, VXLAN, the kubelet and, with several
// hubs, etcd. As k3s asks, it also lets in all that comes from the pods' and the services' ranges.
func firewallCommands(c config.Config, found firewalls, several bool) (commands []string) {
	add := func(format string, args ...any) { commands = append(commands, fmt.Sprintf(format, args...)) }
	link, cluster := c.Interface, slices.Concat(c.PodRanges, c.ServiceRanges)
	tcp := []firewall.Port{c.API(), firewall.Kubelet()}
	if several {
		tcp = append(tcp, firewall.EtcdPorts()...)
	}
	switch {
	case found.ufw:
		add("ufw allow %d", c.Port)
		add("ufw allow in on %s to any port %s proto tcp; "+
			"ufw allow in on %[1]s to any port 8472 proto udp", link, numbers(tcp, "%d", ","))
		add("ufw route allow in on %s out on %[1]s", link)
		for _, source := range cluster {
			add("ufw allow from %s", source)
		}
		return commands
	case found.firewalld:
		add("firewall-cmd --permanent --add-port=%d/tcp --add-port=%[1]d/udp", c.Port)
		add("firewall-cmd --permanent --new-zone=wgjoin")
		add("firewall-cmd --permanent --zone=wgjoin --add-interface=%s", link)
		add("firewall-cmd --permanent --zone=wgjoin %s --add-port=8472/udp --add-protocol=icmp --add-forward",
			numbers(tcp, "--add-port=%d/tcp", " "))
		for _, source := range cluster {
			add("firewall-cmd --permanent --zone=trusted --add-source=%s", source)
		}
		add("firewall-cmd --reload")
		return commands
	case found.legacy:
		commands = iptablesCommands(c, tcp, "iptables-legacy", "ip")
		add("iptables-legacy -I FORWARD -i %s -o %[1]s -j ACCEPT", link)
	}
	for _, chain := range found.input {
		if chain.Table == "filter" && chain.Name == "INPUT" && chain.Family != "inet" {
			commands = append(commands, iptablesCommands(c, tcp, chain.Family+"tables", chain.Family)...)
			continue
		}
		add("nft insert rule %s meta l4proto '{ tcp, udp }' th dport %d accept", chain, c.Port)
		add("nft insert rule %s iifname %s meta l4proto . th dport '{ %s, udp . 8472 }' accept",
			chain, link, numbers(tcp, "tcp . %d", ", "))
		for _, source := range cluster {
			if family := familyOf(source); chain.Family == family || chain.Family == "inet" {
				add("nft insert rule %s %s saddr %s accept", chain, family, source)
			}
		}
	}
	return commands
}

func numbers(ports []firewall.Port, format, between string) string {
	texts := make([]string, len(ports))
	for i, port := range ports {
		texts[i] = fmt.Sprintf(format, port.Number)
	}
	return strings.Join(texts, between)
}

// familyOf returns nftables' word for it.
func familyOf(prefix netip.Prefix) string {
	if prefix.Addr().Is4() {
		return "ip"
	}
	return "ip6"
}

func iptablesCommands(c config.Config, tcp []firewall.Port, program, family string) []string {
	commands := []string{
		fmt.Sprintf("%s -I INPUT -p tcp --dport %d -j ACCEPT; %[1]s -I INPUT -p udp --dport %[2]d -j ACCEPT",
			program, c.Port),
		fmt.Sprintf("%s -I INPUT -i %s -p tcp -m multiport --dports %s -j ACCEPT; "+
			"%[1]s -I INPUT -i %[2]s -p udp --dport 8472 -j ACCEPT", program, c.Interface, numbers(tcp, "%d", ",")),
	}
	for _, source := range slices.Concat(c.PodRanges, c.ServiceRanges) {
		if familyOf(source) == family {
			commands = append(commands, fmt.Sprintf("%s -I INPUT -s %s -j ACCEPT", program, source))
		}
	}
	return commands
}
