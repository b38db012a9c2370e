package netmap

import (
	"maps"
	"net"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// prefixSet holds masked prefixes.
type prefixSet map[netip.Prefix]bool

// add masks the prefixes.
func (s prefixSet) add(prefixes ...netip.Prefix) {
	for _, prefix := range prefixes {
		s[prefix.Masked()] = true
	}
}

// covering returns the widest member that holds all of inner.
func (s prefixSet) covering(inner netip.Prefix) (netip.Prefix, bool) {
	for bits := range inner.Bits() + 1 {
		outer := netip.PrefixFrom(inner.Addr(), bits).Masked()
		if s[outer] {
			return outer, true
		}
	}
	return netip.Prefix{}, false
}

func (s prefixSet) covers(inner netip.Prefix) bool {
	_, found := s.covering(inner)
	return found
}

func (s prefixSet) sorted() []netip.Prefix {
	return slices.SortedFunc(maps.Keys(s), netip.Prefix.Compare)
}

func singleIP(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func anyContains(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}

// hasAddress reports whether addr is one of a link's addresses, whatever its range.
func hasAddress(addresses []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(address netip.Prefix) bool { return address.Addr() == addr })
}

// withoutSingleIPs returns the prefixes that are ranges, in a new slice.
func withoutSingleIPs(prefixes []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(prefixes), netip.Prefix.IsSingleIP)
}

// without returns the items that are not among unwanted, in a new slice.
func without[T comparable](items, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(items), sets.New(unwanted...).Has)
}

func fromIPNets(networks []net.IPNet) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(networks))
	for i := range networks {
		prefixes[i] = netdump.Prefix(&networks[i])
	}
	return prefixes
}

func toIPNets(prefixes []netip.Prefix) []net.IPNet {
	var networks []net.IPNet
	for _, prefix := range prefixes {
		networks = append(networks, *netdump.IPNet(prefix))
	}
	return networks
}
