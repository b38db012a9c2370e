package setup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// decide works out the hub's config from the flags, k3s's flags, an adopted link, and the settings so far.
func (s *setup) decide(base, given settings.Layer) (problems fault.Problems) {
	layer := settings.Merge(given, s.server.found(), base)
	if given.Has(settings.APIAllow) && !given.Has(settings.PublicAPI) { // Either takes the other's place.
		delete(layer, settings.PublicAPI)
	} else if open, _ := settings.ParseBool(given[settings.PublicAPI].Text()); open && !given.Has(settings.APIAllow) {
		delete(layer, settings.APIAllow)
	}
	c, problems := config.Parse(layer)
	dual := c.Network().DualStack()
	switch {
	case dual && !c.Adopt && !layer.Has(settings.Address6) && !layer.Has(settings.Network6):
		layer.Set(settings.Network6, "default", settings.DefaultNetwork6)
		c, problems = config.Parse(layer)
	case !dual && given.Has(settings.Network6):
		problems.Add(string(settings.Network6), "",
			errors.New("has no use, since k3s's cluster-cidr does not have both families; leave the flag out"))
	}
	if c.Adopt && c.Interface != "" {
		link, clashes := s.adopt(c, given)
		delete(layer, settings.Network)
		delete(layer, settings.Network6)
		c, problems = config.Parse(settings.Merge(link, layer))
		problems = append(clashes, problems...)
	} else if host.RunByOthers(s.Root, c.Interface) {
		problems.Add("wg-interface", "", fmt.Errorf(
			"%s is run by something else; add --adopt to work beside it, or give another --wg-interface", c.Interface))
	}
	if old := s.old; old != nil && (old.Address != c.Address || old.Adopt != c.Adopt || old.Interface != c.Interface) {
		problems.Add("network", "", fmt.Errorf("this hub has %s on %s with adopt %t, "+
			"and its workers and k3s depend on that; leave those flags out", old.Address, old.Interface, old.Adopt))
	}
	if old := s.old; old != nil && old.Address6.IsValid() && old.Address6 != c.Address6 {
		problems.Add(string(settings.Network6), "", fmt.Errorf(
			"this hub has %s, and its workers and k3s depend on that; leave the flag out", old.Address6))
	}
	s.config, problems = c, append(problems, s.overlaps(c)...)
	if len(problems) > 0 {
		return problems
	}
	for _, warning := range host.Warnings(s.Root) {
		s.Sink.Warn("%s", warning)
	}
	if given.Has(settings.ReapAfter) && c.ReapAfter != 0 && c.ReapAfter < time.Minute {
		s.Sink.Warn("with reap-after under a minute, a worker that reboots may lose its Node, and has to join anew")
	}
	if given.Has(settings.AWSHubRole) && c.AWSHubRole != "" {
		s.server.warnWithoutIssuer(c.Issuers, s.Sink)
	}
	s.own, problems = s.server.wanted(c)
	if s.backup != nil && renaming(s.formerName(), s.server.name) != nil && len(s.own.KubeletArg) > 0 {
		s.own.KubeletArg = madeUpID(s.server.name) // The old Node keeps its own, and two must not have one.
	}
	return problems
}

// overlaps reports the ranges that this machine's own networks are in the way of.
func (s *setup) overlaps(c config.Config) (problems fault.Problems) {
	networks, err := netdump.Networks(c.Interface)
	problems.Add(string(settings.Network), "", err)
	for family, address := range c.Addresses() {
		if local, found := netdump.Clash(address, networks); found {
			flag := string([]settings.Name{settings.Network, settings.Network6}[family])
			problems.Add(flag, "",
				fmt.Errorf("%s overlaps the local network %s; choose another with --%s", address.Masked(), local, flag))
		}
	}
	switch err := k3s.CheckRanges(c.Network(), c.Interface, s.server.hasRun); {
	case !fault.Has(err, fault.Overlap):
	case s.old != nil: // To refuse would only keep it from its upgrades.
		s.Sink.Warn("%v", err)
	case s.server.hasRun:
		problems.Add(string(k3s.FlagClusterCIDR), "", errors.New(fault.From(err).What+"; "+fault.From(err).Fix))
	default:
		problems.Add(string(k3s.FlagClusterCIDR), "", errors.New(fault.From(err).What+
			"; before k3s first starts, give cluster-cidr and service-cidr other ranges in "+k3s.DefaultConfig))
	}
	return problems
}

// adopt takes key, port, range and MTU from the link as it runs.
func (s *setup) adopt(c config.Config, given settings.Layer) (found settings.Layer, problems fault.Problems) {
	refuse := func(format string) { problems.Add("adopt", "", fmt.Errorf(format, c.Interface)) }
	link, _ := netdump.Link(c.Interface)
	device, err := netdump.Device(c.Interface)
	if link == nil || err != nil {
		refuse("cannot read %s as a WireGuard link; bring it up with wg-quick, and run this as root")
		return nil, problems
	}
	addresses, err := netdump.Addresses(link)
	problems.Add("adopt", "", err)
	first := slices.IndexFunc(addresses, func(a netlink.Addr) bool { return a.IP.To4() != nil })
	if first < 0 || netdump.Prefix(addresses[first].IPNet).Bits() > 30 {
		refuse("%s has no IPv4 range to lease from; give its Address a length, as in 10.207.0.1/16")
		return nil, problems
	}
	address, mtu, found := netdump.Prefix(addresses[first].IPNet), link.Attrs().MTU, settings.Layer{}
	take := func(flag, name settings.Name, differs bool, has string) {
		found.Set(name, c.Interface, has)
		if given.Has(flag) && differs {
			const clash = "is %s, but the adopted %s has %s; leave the flag out"
			problems.Add(string(flag), "", fmt.Errorf(clash, given[flag].Text(), c.Interface, has))
		}
	}
	take(settings.Port, settings.Port, c.Port != device.ListenPort, strconv.Itoa(device.ListenPort))
	take(settings.Network, settings.Address, c.Address.Masked() != address.Masked(), address.String())
	if c.Network().DualStack() {
		second := slices.IndexFunc(addresses, func(a netlink.Addr) bool {
			return a.IP.To4() == nil && a.IP.IsGlobalUnicast()
		})
		if second < 0 {
			refuse("%s has no IPv6 range to lease from, and k3s has both families; add fd00:207::1/64 to its Address")
			return nil, problems
		}
		address := netdump.Prefix(addresses[second].IPNet)
		take(settings.Network6, settings.Address6, c.Address6.Masked() != address.Masked(), address.String())
	}
	take(settings.WGMTU, settings.WGMTU, c.MTU != mtu, strconv.Itoa(mtu))
	s.adoptedKey = device.PublicKey.String()
	if (s.old != nil || s.backup != nil) && s.identity.Adopted != s.adoptedKey {
		refuse("%s has another key than the workers know; bring back its wg-quick file")
	}
	if mtu > 1440 {
		s.Sink.Warn("%s has an MTU of %d, which workers get too, and the internet may not carry; "+
			"set MTU = 1420 in its file", c.Interface, mtu)
	}
	return found, problems
}
