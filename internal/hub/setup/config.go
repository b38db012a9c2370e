package setup

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Changes are the flags that were given. A nil one keeps what the hub has, or the default.
type Changes struct {
	PublicAddress, Network, Interface, STSEndpoint *string
	Port, MTU, MetricsPort                         *int
	ReapAfter                                      *time.Duration
	Adopt, PublicAPI                               *bool
}

func override[T any](value, given *T) {
	if given != nil {
		*value = *given
	}
}

// decide works out the hub's config from the old one, the flags, k3s's flags and the link.
func (s *setup) decide(c hub.Config, given Changes) (problems fault.Problems) {
	override(&c.PublicAddress, given.PublicAddress)
	override(&c.Interface, given.Interface)
	override(&c.STSEndpoint, given.STSEndpoint)
	override(&c.Port, given.Port)
	override(&c.MTU, given.MTU)
	override(&c.MetricsPort, given.MetricsPort)
	override(&c.ReapAfter, given.ReapAfter)
	override(&c.Adopt, given.Adopt)
	override(&c.PublicAPI, given.PublicAPI)
	if host, err := protocol.ParseHost(c.PublicAddress); err == nil {
		c.PublicAddress = host
	}
	if given.Network != nil {
		if network, _ := netip.ParsePrefix(*given.Network); network.Masked() != c.Address.Masked() { // Check reports a bad one.
			c.Address = netip.PrefixFrom(network.Masked().Addr().Next(), network.Bits())
		}
	}
	c.DataDir, c.APIPort = s.server.dataDir, s.server.port
	c.PodRanges = s.server.ranges(k3s.FlagClusterCIDR, "10.42.0.0/16", &problems)
	c.ServiceRanges = s.server.ranges(k3s.FlagServiceCIDR, "10.43.0.0/16", &problems)

	if _, err := settings.ParseLinkName(c.Interface); err == nil && c.Adopt {
		problems = append(problems, s.adopt(&c, given)...)
	} else if link, _ := wireguard.Inspect(c.Interface, netip.Addr{}); link.Foreign || systemd.WGQuick(c.Interface).Enabled(s.Root) {
		problems.Add("wg-interface", "", fmt.Errorf("%s is run by something else; add --adopt to work beside it, or give another --wg-interface", c.Interface))
	}
	problems = append(problems, c.Check("")...)
	if old := s.old; old != nil && (old.Address != c.Address || old.Adopt != c.Adopt || old.Interface != c.Interface) {
		problems.Add("network", "", fmt.Errorf("this hub has %s on %s with adopt %t, and its workers and k3s depend on that; leave those flags out", old.Address, old.Interface, old.Adopt))
	}
	networks, err := netdump.Networks(c.Interface)
	problems.Add("network", "", err)
	if local, found := netdump.Clash(c.Address, networks); found {
		problems.Add("network", "", fmt.Errorf("%s overlaps the local network %s on %s; choose another with --network", c.Address.Masked(), local.Prefix, local.Link))
	}
	s.config = c
	if len(problems) > 0 {
		return problems
	}
	if given.ReapAfter != nil && c.ReapAfter != 0 && c.ReapAfter < time.Minute {
		s.Sink.Warn("with reap-after under a minute, a worker that reboots may lose its Node, and has to join anew")
	}
	s.own, problems = s.server.wanted(c)
	return problems
}

// adopt takes key, port, range and MTU from the link as it runs.
func (s *setup) adopt(c *hub.Config, given Changes) (problems fault.Problems) {
	link, _ := netdump.Link(c.Interface)
	device, err := hub.ReadDevice(c.Interface)
	if link == nil || err != nil {
		problems.Add("adopt", "", fmt.Errorf("cannot read %s as a WireGuard link; bring it up with wg-quick, and run this as root", c.Interface))
		return problems
	}
	addresses, err := netdump.Addresses(link)
	problems.Add("adopt", "", err)
	var address netip.Prefix
	for _, found := range addresses {
		if prefix := netdump.Prefix(found.IPNet); prefix.Addr().Is4() && !address.IsValid() {
			address = prefix
		}
	}
	if !address.IsValid() || address.Bits() > 30 {
		problems.Add("adopt", "", fmt.Errorf("%s has no IPv4 range to lease from; give its Address a length, as in 10.207.0.1/16", c.Interface))
		return problems
	}
	differs := func(flag string, wasGiven bool, asked, has string) {
		if wasGiven && asked != has {
			problems.Add(flag, "", fmt.Errorf("is %s, but the adopted %s has %s; leave the flag out", asked, c.Interface, has))
		}
	}
	differs("port", given.Port != nil, strconv.Itoa(c.Port), strconv.Itoa(device.ListenPort))
	differs("network", given.Network != nil, c.Address.Masked().String(), address.Masked().String())
	differs("wg-mtu", given.MTU != nil, strconv.Itoa(c.MTU), strconv.Itoa(link.Attrs().MTU))
	if s.adoptedKey = device.PublicKey.String(); (s.old != nil || s.backup != nil) && s.identity.Adopted != s.adoptedKey {
		problems.Add("adopt", "", errors.New(c.Interface+" has another key than the workers know; bring back its wg-quick file"))
	}
	if c.Port, c.Address, c.MTU = device.ListenPort, address, link.Attrs().MTU; c.MTU > 1440 {
		s.Sink.Warn("%s has an MTU of %d, which workers get too, and the internet may not carry; set MTU = 1420 in its file", c.Interface, c.MTU)
	}
	return problems
}
