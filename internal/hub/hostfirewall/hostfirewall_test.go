package hostfirewall

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/firewall"
)

func traffic() Traffic {
	return Traffic{
		Port:      51820,
		Link:      "wg0",
		TunnelTCP: []firewall.Port{{Number: 6443}, firewall.Kubelet()},
		Sources:   []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("10.43.0.0/16")},
	}
}

func TestUFWAndFirewalldGetTheirOwnCommands(t *testing.T) {
	assert.Empty(t, Found{}.Commands(traffic()))
	assert.Equal(t, []string{
		"ufw allow 51820",
		"ufw allow in on wg0 to any port 6443,10250 proto tcp; ufw allow in on wg0 to any port 8472 proto udp",
		"ufw route allow in on wg0 out on wg0",
		"ufw allow from 10.42.0.0/16",
		"ufw allow from 10.43.0.0/16",
	}, Found{UFW: true, LegacyIPTables: true}.Commands(traffic()))
	assert.Subset(t, Found{Firewalld: true}.Commands(traffic()), []string{
		"firewall-cmd --permanent --zone=wgjoin --add-interface=wg0",
		"firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16",
	})
}

func TestEveryFirewallLetsEtcdInOnTheTunnelOnlyIfAsked(t *testing.T) {
	withEtcd := traffic()
	withEtcd.TunnelTCP = append(withEtcd.TunnelTCP, firewall.EtcdPorts()...)
	for want, found := range map[string]Found{
		"in on wg0 to any port 6443,10250,2379,2380 proto tcp":     {UFW: true},
		"--add-port=2379/tcp --add-port=2380/tcp --add-port=8472":  {Firewalld: true},
		"-i wg0 -p tcp -m multiport --dports 6443,10250,2379,2380": {LegacyIPTables: true},
		"'{ tcp . 6443, tcp . 10250, tcp . 2379, tcp . 2380, udp . 8472 }'": {
			Input: []firewall.Chain{{Family: "inet", Table: "filter", Name: "input"}},
		},
	} {
		assert.Contains(t, strings.Join(found.Commands(withEtcd), "\n"), want)
		assert.NotContains(t, strings.Join(found.Commands(traffic()), "\n"), "2379")
	}
}

func TestAChainGetsOnlyTheRangesOfItsFamily(t *testing.T) {
	dualStack := traffic()
	dualStack.Sources = append(dualStack.Sources, netip.MustParsePrefix("fd00:42::/56"))
	found := Found{Input: []firewall.Chain{{Family: "ip6", Table: "filter", Name: "INPUT"}}}
	assert.Equal(t, []string{"ip6tables -I INPUT -s fd00:42::/56 -j ACCEPT"}, found.Commands(dualStack)[2:])
}
