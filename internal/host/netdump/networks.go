package netdump

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// IsK3sLink reports whether a link belongs to k3s's own pod network.
func IsK3sLink(name string) bool {
	return slices.Contains([]string{"cni0", "flannel.1", "flannel-v6.1", "kube-ipvs0"}, name)
}

// Network is a range that this machine reaches without the tunnel.
type Network struct {
	Prefix netip.Prefix
	Link   string
	// Gateway says that the range is reached through a router, and is not attached.
	Gateway bool
	// Virtual says that some program has made the link, and that the link is no way to a LAN or the internet.
	Virtual bool
}

func (n Network) String() string { return fmt.Sprintf("%s on %s", n.Prefix, n.Link) }

// Networks lists this machine's networks. It leaves out the networks on k3s's links and on the link named except.
func Networks(except string) ([]Network, error) {
	snapshot, err := TakeSnapshot()
	if err != nil {
		return nil, err
	}
	return snapshot.networks(except), nil
}

func (s Snapshot) networks(except string) []Network {
	names := map[int]string{}
	for _, link := range s.Links {
		attrs := link.Attrs()
		if attrs.Name != except && !IsK3sLink(attrs.Name) {
			names[attrs.Index] = attrs.Name
		}
	}
	outward := s.outwardLinks()

	var networks []Network
	for _, address := range s.Addresses {
		name, listed := names[address.LinkIndex]
		if !listed {
			continue
		}
		networks = append(networks, Network{
			Prefix:  Prefix(address.IPNet).Masked(),
			Link:    name,
			Virtual: !outward[address.LinkIndex],
		})
	}
	for _, route := range s.Routes {
		name, listed := names[route.LinkIndex]
		if !listed || route.Table != mainTable || IsDefault(route) {
			continue
		}
		networks = append(networks, Network{
			Prefix:  Prefix(route.Dst),
			Link:    name,
			Gateway: route.Gw != nil,
			Virtual: !outward[route.LinkIndex],
		})
	}
	return networks
}

// IsDefault reports whether a route is a default route, or one of the two halves that VPN clients add in its place.
func IsDefault(route netlink.Route) bool { return route.Dst == nil || Prefix(route.Dst).Bits() <= 1 }

// outwardLinks returns the indexes of the links that lead to a LAN or the internet. It goes by the kind of a link,
// since each pod network and add-on has names of its own for its links.
func (s Snapshot) outwardLinks() map[int]bool {
	outward := map[int]bool{}
	for _, route := range s.Routes {
		if route.Table == mainTable && IsDefault(route) {
			outward[route.LinkIndex] = true
		}
	}

	hasSubnet := map[int]bool{}
	for _, address := range s.Addresses {
		prefix := Prefix(address.IPNet)
		if prefix.Addr().IsGlobalUnicast() && !prefix.IsSingleIP() {
			hasSubnet[address.LinkIndex] = true
		}
	}

	for _, link := range s.Links {
		attrs := link.Attrs()
		if isNIC(link, hasSubnet[attrs.Index]) {
			outward[attrs.Index] = true
			outward[attrs.MasterIndex] = true
		}
	}
	return outward
}

func isNIC(link netlink.Link, hasSubnet bool) bool {
	switch link.Type() {
	case "device", "bond", "team", "vlan", "macvlan", "ipvlan":
		return link.Attrs().Flags&net.FlagLoopback == 0
	case "veth":
		// A veth with a subnet is the NIC of a machine that is itself a container. The veths of pods have no subnet.
		return hasSubnet
	default:
		return false
	}
}

// Clash returns the first network whose traffic prefix would disturb. Lying inside a wider range that is reached
// through a router, such as a provider's 10.0.0.0/8, is no clash: every prefix lies inside the default route too.
func Clash(prefix netip.Prefix, networks []Network) (Network, bool) {
	for _, network := range networks {
		widerRoute := network.Gateway && network.Prefix.Bits() < prefix.Bits()
		if prefix.Overlaps(network.Prefix) && !widerRoute {
			return network, true
		}
	}
	return Network{}, false
}

// ClashWithCluster is Clash for a range of pods or services, parts of which the cluster's own programs put on virtual
// links. A single address on such a link always counts as the cluster's, and so does a subnet once k3s has run on this
// machine.
func ClashWithCluster(prefix netip.Prefix, networks []Network, k3sHasRun bool) (Network, bool) {
	var machines []Network
	for _, network := range networks {
		mayBeClusters := network.Virtual && network.Prefix.Bits() >= prefix.Bits()
		if mayBeClusters && (k3sHasRun || network.Prefix.IsSingleIP()) {
			continue
		}
		machines = append(machines, network)
	}
	return Clash(prefix, machines)
}
