package setup

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub"
)

func TestUFWAndFirewalldGetTheirOwnCommands(t *testing.T) {
	config := hub.Defaults()
	config.APIPort = 6443
	assert.Empty(t, firewallCommands(config, firewalls{}))
	assert.Equal(t, []string{
		"ufw allow 51820",
		"ufw allow in on wg0 to any port 6443,10250 proto tcp; ufw allow in on wg0 to any port 8472 proto udp",
		"ufw route allow in on wg0 out on wg0",
	}, firewallCommands(config, firewalls{ufw: true, legacy: true}))
	assert.Contains(t, firewallCommands(config, firewalls{firewalld: true}), "firewall-cmd --permanent --zone=wgjoin --add-interface=wg0")
}
