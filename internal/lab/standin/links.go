package standin

import (
	"net"

	"github.com/vishvananda/netlink"
)

// awaitFlannelLink waits for the link that flannel would choose.
func awaitFlannelLink(flags Flags) netlink.Link {
	var link netlink.Link
	waitUntil(func() bool {
		var err error
		link, err = findFlannelLink(flags)
		return err == nil
	})
	return link
}

// findFlannelLink returns the link that the flags name, or else the link of the default route.
func findFlannelLink(flags Flags) (netlink.Link, error) {
	if name := flags.last("flannel-iface", ""); name != "" {
		return netlink.LinkByName(name)
	}
	routes, err := netlink.RouteGet(net.IPv4(198, 51, 100, 1)) // Any distant address will do.
	if err != nil {
		return nil, err
	}
	return netlink.LinkByIndex(routes[0].LinkIndex)
}

// firstAddress returns a link's first IPv4 address, or nil.
func firstAddress(link netlink.Link) net.IP {
	addresses, _ := netlink.AddrList(link, netlink.FAMILY_V4) // An interrupted dump still has addresses.
	if len(addresses) == 0 {
		return nil
	}
	return addresses[0].IP
}
