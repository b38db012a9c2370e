package setup

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/config"
)

func TestUFWAndFirewalldGetTheirOwnCommands(t *testing.T) {
	cfg := config.Config{Port: 51820, APIPort: 6443, Interface: "wg0"}
	cfg.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	cfg.ServiceRanges = []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}
	assert.Empty(t, firewallCommands(cfg, firewalls{}))
	assert.Equal(t, []string{
		"ufw allow 51820",
		"ufw allow in on wg0 to any port 6443,10250 proto tcp; ufw allow in on wg0 to any port 8472 proto udp",
		"ufw route allow in on wg0 out on wg0",
		"ufw allow from 10.42.0.0/16",
		"ufw allow from 10.43.0.0/16",
	}, firewallCommands(cfg, firewalls{ufw: true, legacy: true}))
	assert.Subset(t, firewallCommands(cfg, firewalls{firewalld: true}), []string{
		"firewall-cmd --permanent --zone=wgjoin --add-interface=wg0",
		"firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16",
	})
}
