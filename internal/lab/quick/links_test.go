package quick

import (
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/lab"
)

// keepOnlyRoutesTo replaces a host's default route with a route to each of these addresses.
func keepOnlyRoutesTo(h *lab.Host, addresses ...string) {
	h.Do(func() error {
		routes, err := netlink.RouteGet(net.ParseIP(lab.ServerAddress))
		if err != nil {
			return err
		}
		gateway := routes[0].Gw
		for _, address := range addresses {
			to := &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(32, 32)}
			if err := netlink.RouteAdd(&netlink.Route{Dst: to, Gw: gateway}); err != nil {
				return err
			}
		}
		return netlink.RouteDel(&netlink.Route{Gw: gateway})
	})
}

// flushRuleset deletes all of a host's nftables tables.
func flushRuleset(h *lab.Host) {
	h.Do(func() error {
		conn := &nftables.Conn{}
		conn.FlushRuleset()
		return conn.Flush()
	})
}

// addLink adds a link to a host, gives the link these addresses, and brings it up.
func addLink(h *lab.Host, link netlink.Link, addresses ...string) {
	var prefixes []netip.Prefix
	for _, address := range addresses {
		prefixes = append(prefixes, netip.MustParsePrefix(address))
	}
	h.Do(func() error { return netlink.LinkAdd(link) })
	h.Do(func() error { return lab.SetUp(link.Attrs().Name, prefixes...) })
}

func named(name string) netlink.LinkAttrs {
	return netlink.LinkAttrs{Name: name, TxQLen: -1}
}

// bridge also stands for the kinds of link that the lab's kernel may lack, such as dummy.
func bridge(name string) netlink.Link {
	return &netlink.Bridge{LinkAttrs: named(name)}
}

func addVeth(h *lab.Host, name string, addresses ...string) {
	pair := netlink.NewVeth(named(name))
	pair.PeerName = name + "-peer"
	addLink(h, pair, addresses...)
	h.Do(func() error { return lab.SetUp(pair.PeerName) })
}

func addRoute(h *lab.Host, to, via, link string) {
	route := netlink.Route{
		Dst:       netdump.IPNet(netip.MustParsePrefix(to)),
		Gw:        net.ParseIP(via),
		LinkIndex: h.Link(link).Index,
	}
	h.Do(func() error { return netlink.RouteReplace(&route) })
}
