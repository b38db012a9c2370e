package wireguard

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// createInKernel fails with EOPNOTSUPP if the kernel has no WireGuard.
func createInKernel(name string, mtu int) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	attrs.MTU = mtu
	attrs.Group = ownGroup
	return netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs})
}

func dropAddresses(index int, addresses []netip.Prefix) error {
	for _, address := range addresses {
		err := netlink.AddrDel(linkAt(index), &netlink.Addr{IPNet: netdump.IPNet(address)})
		if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return fmt.Errorf("remove address %s: %w", address, err)
		}
	}
	return nil
}

// applyLink makes every change of d but the dropping of addresses.
func applyLink(index int, d netmap.LinkDiff) error {
	link := linkAt(index)
	if d.MTU != 0 {
		if err := netlink.LinkSetMTU(link, d.MTU); err != nil {
			return fmt.Errorf("set MTU %d: %w", d.MTU, err)
		}
	}
	for _, address := range d.AddAddresses {
		// As with wg-quick, there is no broadcast address: the last address of the range may be a peer's.
		addr := &netlink.Addr{IPNet: netdump.IPNet(address), Broadcast: net.IPv4zero.To4(), Flags: unix.IFA_F_NODAD}
		if err := netlink.AddrReplace(link, addr); err != nil {
			return fmt.Errorf("add address %s: %w", address, err)
		}
	}
	if d.SetUp {
		if err := netlink.LinkSetUp(link); err != nil {
			return fmt.Errorf("bring the link up: %w", err)
		}
	}

	for _, route := range d.DropRoutes {
		err := netlink.RouteDel(routeOn(index, route))
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("remove route %s: %w", route.To, err)
		}
	}
	for _, route := range d.AddRoutes {
		// Appending leaves another link's route to the same range in place, and in force.
		err := netlink.RouteAppend(routeOn(index, route))
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add route %s: %w", route.To, err)
		}
	}
	return nil
}

func routeOn(index int, route netmap.Route) *netlink.Route {
	return &netlink.Route{
		LinkIndex: index,
		Dst:       netdump.IPNet(route.To),
		Table:     route.Table,
		Protocol:  ownProtocol,
		Scope:     netlink.SCOPE_LINK,
	}
}

// persist makes a TUN device outlive this process. It marks the link as wgjoin's first, so that a crash in between
// leaves no unmarked link behind.
func persist(name string, tun *os.File) (index int, err error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return 0, err
	}
	if err := netlink.LinkSetGroup(link, ownGroup); err != nil {
		return 0, err
	}

	raw, err := tun.SyscallConn()
	if err != nil {
		return 0, err
	}
	var ioctlErr error
	err = raw.Control(func(fd uintptr) { ioctlErr = unix.IoctlSetInt(int(fd), unix.TUNSETPERSIST, 1) })
	if err != nil {
		return 0, err
	}
	return link.Attrs().Index, ioctlErr
}
