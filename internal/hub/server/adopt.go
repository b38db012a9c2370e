package server

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// maxSafeMTU is the most that a tunnel over IPv4 can have on an ordinary path.
const maxSafeMTU = 1440

// adopt returns the settings with the port, ranges and MTU of the link as it runs, and that link's public key.
// asked is layer, parsed.
func adopt(network Network, asked config.Config, layer, given settings.Layer, sink progress.Sink) (
	config.Config, string, fault.Problems) {
	var problems fault.Problems
	var fromLink settings.Layer
	link, err := network.WireGuardLink(asked.Interface)
	if err != nil {
		problems.Add("adopt", "", fmt.Errorf(
			"cannot read %s as a WireGuard link; bring it up with wg-quick, and run this as root", asked.Interface))
	} else {
		fromLink, problems = settingsOf(link, asked, given)
	}
	if link.MTU > maxSafeMTU {
		sink.Warn("%s has an MTU of %d, which workers get too, and the internet may not carry; "+
			"set MTU = 1420 in its file", asked.Interface, link.MTU)
	}

	merged := settings.Merge(fromLink, layer)
	delete(merged, settings.Network)
	delete(merged, settings.Network6)
	adopted, parseProblems := config.Parse(merged)
	return adopted, link.PublicKey, append(problems, parseProblems...)
}

// settingsOf returns the settings that follow from a link, and reports the given ones that contradict it.
func settingsOf(link Link, asked config.Config, given settings.Layer) (settings.Layer, fault.Problems) {
	var problems fault.Problems
	address := firstAddress(link, netip.Addr.Is4)
	if !address.IsValid() || address.Bits() > 30 {
		problems.Add("adopt", "", fmt.Errorf(
			"%s has no IPv4 range to lease from; give its Address a length, as in 10.207.0.1/16", asked.Interface))
		return nil, problems
	}
	address6 := firstAddress(link, func(addr netip.Addr) bool { return addr.Is6() && addr.IsGlobalUnicast() })
	dualStack := asked.Network().DualStack()
	if dualStack && !address6.IsValid() {
		problems.Add("adopt", "", fmt.Errorf("%s has no IPv6 range to lease from, and k3s has both families; "+
			"add fd00:207::1/64 to its Address", asked.Interface))
		return nil, problems
	}

	layer := settings.Layer{}
	take := func(flag, setting settings.Name, differs bool, value string) {
		layer.Set(setting, asked.Interface, value)
		if given.Has(flag) && differs {
			problems.Add(string(flag), "", fmt.Errorf("is %s, but the adopted %s has %s; leave the flag out",
				given[flag].Text(), asked.Interface, value))
		}
	}
	take(settings.Port, settings.Port, asked.Port != link.ListenPort, strconv.Itoa(link.ListenPort))
	take(settings.Network, settings.Address, asked.Address.Masked() != address.Masked(), address.String())
	if dualStack {
		take(settings.Network6, settings.Address6, asked.Address6.Masked() != address6.Masked(), address6.String())
	}
	take(settings.WGMTU, settings.WGMTU, asked.MTU != link.MTU, strconv.Itoa(link.MTU))
	return layer, problems
}

// firstAddress returns the zero Prefix if none of the link's addresses matches.
func firstAddress(link Link, matches func(netip.Addr) bool) netip.Prefix {
	i := slices.IndexFunc(link.Addresses, func(prefix netip.Prefix) bool { return matches(prefix.Addr()) })
	if i < 0 {
		return netip.Prefix{}
	}
	return link.Addresses[i]
}

// checkAdoptedKey reports an adopted link whose key is not the one that a hub's workers know.
func checkAdoptedKey(link, key string, known config.Identity) fault.Problems {
	var problems fault.Problems
	if key != "" && key != known.Adopted {
		problems.Add("adopt", "",
			fmt.Errorf("%s has another key than the workers know; bring back its wg-quick file", link))
	}
	return problems
}
