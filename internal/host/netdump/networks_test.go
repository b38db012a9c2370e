package netdump

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/vishvananda/netlink"
)

func prefix(text string) netip.Prefix { return netip.MustParsePrefix(text) }

func (s *Snapshot) add(name string, link netlink.Link, addresses ...string) (index int) {
	index = len(s.Links) + 1
	link.Attrs().Name = name
	link.Attrs().Index = index
	s.Links = append(s.Links, link)
	for _, address := range addresses {
		s.Addresses = append(s.Addresses, netlink.Addr{IPNet: IPNet(prefix(address)), LinkIndex: index})
	}
	return index
}

func TestNetworksAreTheAddressesAndMainRoutesOutsideTheTunnelAndK3s(t *testing.T) {
	var s Snapshot
	eth := s.add("eth0", &netlink.Device{}, "172.31.0.5/20")
	tunnel := s.add("wg0", &netlink.Wireguard{}, "10.207.0.2/16")
	s.add("cni0", &netlink.Bridge{}, "10.42.1.1/24")
	router := net.ParseIP("172.31.0.1")
	s.Routes = []netlink.Route{
		{LinkIndex: eth, Table: mainTable, Gw: router},
		{LinkIndex: eth, Table: mainTable, Gw: router, Dst: IPNet(prefix("128.0.0.0/1"))},
		{LinkIndex: eth, Table: mainTable, Gw: router, Dst: IPNet(prefix("10.0.0.0/8"))},
		{LinkIndex: eth, Table: 100, Dst: IPNet(prefix("192.168.0.0/16"))},
		{LinkIndex: tunnel, Table: mainTable, Dst: IPNet(prefix("10.9.0.0/16"))},
	}

	assert.Equal(t, []Network{
		{Prefix: prefix("172.31.0.0/20"), Link: "eth0"},
		{Prefix: prefix("10.0.0.0/8"), Link: "eth0", Gateway: true},
	}, s.networks("wg0"))
}

func TestALinkIsVirtualUnlessItLeadsToALANOrTheInternet(t *testing.T) {
	var s Snapshot
	s.add("lo", &netlink.Device{LinkAttrs: netlink.LinkAttrs{Flags: net.FlagLoopback}}, "127.0.0.1/8")
	s.add("vlan7", &netlink.Vlan{}, "192.168.7.1/24")
	s.add("container-nic", &netlink.Veth{}, "192.168.8.1/24")
	s.add("pod-veth", &netlink.Veth{}, "10.42.0.9/32")
	s.add("docker0", &netlink.Bridge{}, "172.17.0.1/16")
	bridge := s.add("br0", &netlink.Bridge{}, "192.168.9.1/24")
	s.add("eth1", &netlink.Device{LinkAttrs: netlink.LinkAttrs{MasterIndex: bridge}})
	s.Routes = []netlink.Route{{LinkIndex: s.add("vpn", &netlink.Tuntap{}, "10.8.0.2/24"), Table: mainTable}}

	virtual := map[string]bool{}
	for _, network := range s.networks("") {
		virtual[network.Link] = network.Virtual
	}
	assert.Equal(t, map[string]bool{
		"lo":            true,
		"pod-veth":      true,
		"docker0":       true,
		"vlan7":         false,
		"container-nic": false,
		"br0":           false,
		"vpn":           false,
	}, virtual)
}

func TestOnlyANetworkWhoseTrafficWouldBeDisturbedClashes(t *testing.T) {
	pods := prefix("10.42.0.0/16")
	tests := []struct {
		network Network
		// These say whether the network clashes with any range, and with the cluster's before and after k3s has run.
		always, beforeK3s, afterK3s bool
	}{
		{network: Network{Prefix: prefix("10.43.0.0/16")}},
		{network: Network{Prefix: prefix("10.0.0.0/8"), Gateway: true}},
		{network: Network{Prefix: prefix("10.0.0.0/8")}, always: true, beforeK3s: true, afterK3s: true},
		{network: Network{Prefix: pods, Gateway: true}, always: true, beforeK3s: true, afterK3s: true},
		{network: Network{Prefix: prefix("10.42.7.0/24")}, always: true, beforeK3s: true, afterK3s: true},
		{network: Network{Prefix: prefix("10.0.0.0/8"), Virtual: true}, always: true, beforeK3s: true, afterK3s: true},
		{network: Network{Prefix: prefix("10.42.7.0/24"), Virtual: true}, always: true, beforeK3s: true},
		{network: Network{Prefix: prefix("10.42.7.1/32"), Virtual: true}, always: true},
	}
	for _, test := range tests {
		networks := []Network{{Prefix: prefix("192.168.0.0/24")}, test.network}
		found, always := Clash(pods, networks)
		_, beforeK3s := ClashWithCluster(pods, networks, false)
		_, afterK3s := ClashWithCluster(pods, networks, true)

		assert.Equal(t, test.always, always, "%#v", test.network)
		assert.Equal(t, test.always, found == test.network)
		assert.Equal(t, test.beforeK3s, beforeK3s, "%#v", test.network)
		assert.Equal(t, test.afterK3s, afterK3s, "%#v", test.network)
	}
}

func TestOnlyAnAddressThatTheInternetCanReachIsPublic(t *testing.T) {
	for text, want := range map[string]bool{
		"203.0.113.7": true,
		"2001:db8::1": true,
		"100.128.0.1": true,
		"100.64.0.1":  false,
		"172.31.0.5":  false,
		"fd00::1":     false,
		"fe80::1":     false,
		"127.0.0.1":   false,
	} {
		assert.Equal(t, want, IsPublic(netip.MustParseAddr(text)), text)
	}
}

func TestConversionsKeepTheHostBitsAndTheFamily(t *testing.T) {
	for _, text := range []string{"10.207.0.2/16", "fd00:207::2/64"} {
		assert.Equal(t, text, Prefix(IPNet(prefix(text))).String())
	}
	mapped := net.ParseIP("10.207.0.2")
	assert.Equal(t, "10.207.0.2/16", Prefix(&net.IPNet{IP: mapped, Mask: net.CIDRMask(16, 32)}).String())
	assert.Equal(t, "10.207.0.2:51820", AddrPort(&net.UDPAddr{IP: mapped, Port: 51820}).String())
	assert.Zero(t, AddrPort(nil))
}
