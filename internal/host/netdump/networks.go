package netdump

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// IsK3sLink reports whether a link is one of k3s's own pod network.
func IsK3sLink(name string) bool {
	return slices.Contains([]string{"cni0", "flannel.1", "flannel-v6.1", "kube-ipvs0"}, name)
}

// Network is a range that this machine reaches without the tunnel.
type Network struct {
	Prefix  netip.Prefix
	Link    string
	Gateway bool // reached through a router, not attached
	// Virtual says that some program has made the link, and that it is no way to a LAN or the internet.
	Virtual bool
}

func (n Network) String() string { return fmt.Sprint(n.Prefix, " on ", n.Link) }

// Networks lists this machine's networks. It leaves out those on k3s's links and on the link named except.
func Networks(except string) (networks []Network, _ error) {
	links, linkErr := Links()
	addresses, addressErr := Addresses(nil)
	routes, routeErr := Routes()
	if err := cmp.Or(linkErr, addressErr, routeErr); err != nil {
		return nil, err
	}
	names, outward := map[int]string{}, outwardLinks(links, addresses, routes)
	for _, link := range links {
		if attrs := link.Attrs(); attrs.Name != except && !IsK3sLink(attrs.Name) {
			names[attrs.Index] = attrs.Name
		}
	}
	add := func(index int, prefix netip.Prefix, gateway bool) {
		if name, ok := names[index]; ok {
			networks = append(networks, Network{prefix, name, gateway, !outward[index]})
		}
	}
	for _, address := range addresses {
		add(address.LinkIndex, Prefix(address.IPNet).Masked(), false)
	}
	for _, route := range routes {
		if route.Table == mainTable && !IsDefault(route) {
			add(route.LinkIndex, Prefix(route.Dst), route.Gw != nil)
		}
	}
	return networks, nil
}

// IsDefault reports whether a route is a default route, or one of the two halves that VPN clients add in its place.
func IsDefault(route netlink.Route) bool { return route.Dst == nil || Prefix(route.Dst).Bits() <= 1 }

// outwardLinks returns the indexes of the links that lead to a LAN or the internet. It goes by what a link is,
// since each pod network and add-on has names of its own for its links.
func outwardLinks(links []netlink.Link, addresses []netlink.Addr, routes []netlink.Route) map[int]bool {
	outward, hasSubnet := map[int]bool{}, map[int]bool{}
	for _, route := range routes {
		if route.Table == mainTable && IsDefault(route) {
			outward[route.LinkIndex] = true
		}
	}
	for _, address := range addresses {
		if prefix := Prefix(address.IPNet); prefix.Addr().IsGlobalUnicast() && !prefix.IsSingleIP() {
			hasSubnet[address.LinkIndex] = true
		}
	}
	for _, link := range links {
		attrs := link.Attrs()
		physical := slices.Contains([]string{"device", "bond", "team", "vlan", "macvlan", "ipvlan"}, link.Type())
		// A veth with a subnet is the NIC of a machine that is itself a container. Those of pods have none.
		if physical && attrs.Flags&net.FlagLoopback == 0 || link.Type() == "veth" && hasSubnet[attrs.Index] {
			outward[attrs.Index], outward[attrs.MasterIndex] = true, true
		}
	}
	return outward
}

// Clash returns the first network whose traffic prefix would disturb. Lying inside a wider range that is reached
// through a router, such as a provider's 10.0.0.0/8, is no clash: every prefix lies inside the default route too.
func Clash(prefix netip.Prefix, networks []Network) (Network, bool) {
	for _, network := range networks {
		if prefix.Overlaps(network.Prefix) && (!network.Gateway || network.Prefix.Bits() >= prefix.Bits()) {
			return network, true
		}
	}
	return Network{}, false
}

// ClashWithCluster is Clash for a range of pods or services, parts of which the cluster's own programs put on virtual
// links. A single address there is always taken for theirs, and a subnet once k3s has run on this machine.
func ClashWithCluster(prefix netip.Prefix, networks []Network, k3sHasRun bool) (Network, bool) {
	return Clash(prefix, slices.DeleteFunc(slices.Clone(networks), func(n Network) bool {
		return n.Virtual && n.Prefix.Bits() >= prefix.Bits() && (k3sHasRun || n.Prefix.IsSingleIP())
	}))
}

var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// IsPublic reports whether the internet can reach an address. Carriers' shared range, which Tailscale uses too, is not.
func IsPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !sharedRange.Contains(addr)
}

// IsLocal reports whether an address is one of this machine's own.
func IsLocal(addr netip.Addr) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	return err == nil && routes[0].Type == localRoute
}

// Prefix converts from netlink's and wgctrl's type, keeping the host bits.
func Prefix(network *net.IPNet) netip.Prefix {
	addr, _ := netip.AddrFromSlice(network.IP)
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addr.Unmap(), bits)
}

// IPNet is the reverse of Prefix.
func IPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// AddrPort converts a peer's endpoint, which may be nil.
func AddrPort(addr *net.UDPAddr) netip.AddrPort {
	endpoint := addr.AddrPort()
	return netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port())
}
