package setup

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/hub/config"
)

func TestUFWAndFirewalldGetTheirOwnCommands(t *testing.T) {
	cfg := config.Config{Port: 51820, APIPort: 6443, Interface: "wg0"}
	cfg.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	cfg.ServiceRanges = []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}
	assert.Empty(t, firewallCommands(cfg, firewalls{}, false))
	assert.Equal(t, []string{
		"ufw allow 51820",
		"ufw allow in on wg0 to any port 6443,10250 proto tcp; ufw allow in on wg0 to any port 8472 proto udp",
		"ufw route allow in on wg0 out on wg0",
		"ufw allow from 10.42.0.0/16",
		"ufw allow from 10.43.0.0/16",
	}, firewallCommands(cfg, firewalls{ufw: true, legacy: true}, false))
	assert.Subset(t, firewallCommands(cfg, firewalls{firewalld: true}, false), []string{
		"firewall-cmd --permanent --zone=wgjoin --add-interface=wg0",
		"firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16",
	})
}

func TestEveryFirewallLetsEtcdInOnTheTunnelOnlyWithSeveralHubs(t *testing.T) {
	cfg := config.Config{Port: 51820, APIPort: 6443, Interface: "wg0"}
	for want, found := range map[string]firewalls{
		"in on wg0 to any port 6443,10250,2379,2380 proto tcp":     {ufw: true},
		"--add-port=2379/tcp --add-port=2380/tcp --add-port=8472":  {firewalld: true},
		"-i wg0 -p tcp -m multiport --dports 6443,10250,2379,2380": {legacy: true},
		"'{ tcp . 6443, tcp . 10250, tcp . 2379, tcp . 2380, udp . 8472 }'": {
			input: []firewall.Chain{{Family: "inet", Table: "filter", Name: "input"}},
		},
	} {
		assert.Contains(t, strings.Join(firewallCommands(cfg, found, true), "\n"), want)
		assert.NotContains(t, strings.Join(firewallCommands(cfg, found, false), "\n"), "2379")
	}
}
