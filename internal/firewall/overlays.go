package firewall

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Overlay is how a pod network carries its packets from node to node.
type Overlay struct {
	protocol byte
	port     uint16
}

func udp(port int) Overlay { return Overlay{unix.IPPROTO_UDP, uint16(port)} }

func (o Overlay) String() string {
	if o.protocol == unix.IPPROTO_IPIP {
		return "IPIP"
	}
	return Port{UDP: true, Number: o.port}.String()
}

// The usual ports of the pod networks that k3s is run with, beside flannel's and Cilium's VXLAN.
const (
	calicoVXLAN     = 4789
	ciliumGeneve    = 6081
	ciliumWireGuard = 51871
)

// overlays returns those that must be closed. VXLAN, Geneve and IPIP have no authentication, so the usual ones
// are closed before their links exist, unless the machine has a link of its own that needs one.
func (p Policy) overlays() ([]Overlay, error) {
	links, linkErr := netdump.Links()
	addresses, err := netdump.Addresses(nil)
	byLink, tunnel := map[int][]netip.Prefix{}, -1
	for _, address := range addresses {
		if prefix := netdump.Prefix(address.IPNet); prefix.Addr().IsGlobalUnicast() {
			byLink[address.LinkIndex] = append(byLink[address.LinkIndex], prefix)
		}
	}
	if i := slices.IndexFunc(links, func(l netlink.Link) bool { return l.Attrs().Name == p.Tunnel }); i >= 0 {
		tunnel = links[i].Attrs().Index
	}
	closed := []Overlay{udp(int(VXLAN().Number)), udp(calicoVXLAN), udp(ciliumGeneve), {protocol: unix.IPPROTO_IPIP}}
	var needed []Overlay
	for _, link := range links {
		overlay, whose := p.judge(link, byLink[link.Attrs().Index], tunnel)
		switch {
		case whose == machines && overlay != closed[0]:
			needed = append(needed, overlay)
		case whose == clusters && !slices.Contains(closed, overlay):
			closed = append(closed, overlay)
		}
	}
	return slices.DeleteFunc(closed, func(o Overlay) bool { return slices.Contains(needed, o) }), cmp.Or(linkErr, err)
}

// owner is whose overlay a link is. It is zero for a link that is none, or if that cannot be told.
type owner int

const (
	clusters owner = iota + 1
	machines
)

// judge goes by a link's use. A pod network's is in no bridge, and has at most single addresses, or its pods'.
func (p Policy) judge(link netlink.Link, addresses []netip.Prefix, tunnel int) (overlay Overlay, whose owner) {
	ofPods := slices.ContainsFunc(addresses, func(a netip.Prefix) bool { return p.inCluster(a.Addr()) })
	hasSubnet := slices.ContainsFunc(addresses, func(a netip.Prefix) bool { return !a.IsSingleIP() })
	if !ofPods && (hasSubnet || link.Attrs().MasterIndex != 0) {
		whose = machines
	} else if ofPods {
		whose = clusters
	}
	switch link := link.(type) {
	case *netlink.Vxlan:
		if link.VtepDevIndex == tunnel { // It needs no way in from elsewhere.
			whose = clusters
		}
		return udp(link.Port), whose
	case *netlink.Geneve:
		return udp(int(link.Dport)), whose
	case *netlink.Iptun:
		if !ofPods && !link.Remote.IsUnspecified() && link.Remote != nil { // Calico's has no one far end.
			whose = machines
		}
		return Overlay{protocol: unix.IPPROTO_IPIP}, whose
	case *netlink.Wireguard, *netlink.Tuntap:
		if name := link.Attrs().Name; name != p.Tunnel && (ofPods || addresses == nil && link.Type() == "wireguard") {
			device, _ := netdump.Device(name)
			if device.ListenPort == ciliumWireGuard || ofPods && device.ListenPort != 0 {
				return udp(device.ListenPort), clusters
			}
		}
	}
	return Overlay{}, 0
}
