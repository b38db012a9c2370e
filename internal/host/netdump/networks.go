package netdump

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// clusterLinks are k3s's own. People list the pod range in AllowedIPs, and a
// file that was accepted before k3s started must still be accepted afterwards.
var clusterLinks = []string{"cni0", "flannel.1", "flannel-v6.1", "kube-ipvs0"}

// Network is a range that this machine reaches without the tunnel.
type Network struct {
	Prefix  netip.Prefix
	Link    string
	Gateway bool // reached through a router, not attached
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
	names := map[int]string{}
	for _, link := range links {
		if attrs := link.Attrs(); attrs.Name != except && !slices.Contains(clusterLinks, attrs.Name) {
			names[attrs.Index] = attrs.Name
		}
	}
	for _, address := range addresses {
		if name, ok := names[address.LinkIndex]; ok {
			networks = append(networks, Network{Prefix: Prefix(address.IPNet).Masked(), Link: name})
		}
	}
	for _, route := range routes {
		if name, ok := names[route.LinkIndex]; ok && route.Table == unix.RT_TABLE_MAIN && route.Dst != nil {
			// /0 and the two halves that VPN clients add are default routes, not networks.
			if prefix := Prefix(route.Dst); prefix.Bits() > 1 {
				networks = append(networks, Network{Prefix: prefix, Link: name, Gateway: route.Gw != nil})
			}
		}
	}
	return networks, nil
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

// Lookup returns the first address of a host.
func Lookup(ctx context.Context, host string) (netip.Addr, error) {
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0].Unmap(), nil
}
