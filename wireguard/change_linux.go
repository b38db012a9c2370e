package wireguard

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

// createInKernel fails with EOPNOTSUPP if the kernel has no WireGuard.
func createInKernel(name string, mtu int) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.Group = name, mtu, ownGroup
	return netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs})
}

// applyLink stops after dropping addresses, because the kernel drops routes and
// secondary addresses with them: the caller must observe the link and call it again.
func applyLink(d netmap.LinkDiff, index int) error {
	link := linkAt(index)
	for _, address := range d.DropAddresses {
		err := netlink.AddrDel(link, &netlink.Addr{IPNet: netdump.IPNet(address)})
		if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return fmt.Errorf("remove address %s: %w", address, err)
		}
	}
	if len(d.DropAddresses) > 0 {
		return nil
	}
	if d.MTU != 0 {
		if err := netlink.LinkSetMTU(link, d.MTU); err != nil {
			return fmt.Errorf("set MTU %d: %w", d.MTU, err)
		}
	}
	for _, address := range d.AddAddresses {
		// As with wg-quick, no broadcast address: the last one of the range may be a peer's.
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
		if err := netlink.RouteDel(routeOn(route, index)); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("remove route %s: %w", route.To, err)
		}
	}
	for _, route := range d.AddRoutes {
		// Append leaves another link's route to the same range in place, and in force.
		if err := netlink.RouteAppend(routeOn(route, index)); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add route %s: %w", route.To, err)
		}
	}
	return nil
}

func routeOn(r netmap.Route, index int) *netlink.Route {
	return &netlink.Route{LinkIndex: index, Dst: netdump.IPNet(r.To), Table: r.Table,
		Protocol: ownProtocol, Scope: netlink.SCOPE_LINK}
}

// persist marks the link as ours before it makes it persistent, so that a crash in between leaves nothing.
func persist(name string, file *os.File) (index int, err error) {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkSetGroup(link, ownGroup)
	}
	raw, rawErr := file.SyscallConn()
	err = cmp.Or(err, rawErr)
	if err != nil {
		return 0, err
	}
	var ioctlErr error
	err = raw.Control(func(fd uintptr) { ioctlErr = unix.IoctlSetInt(int(fd), unix.TUNSETPERSIST, 1) })
	return link.Attrs().Index, errors.Join(err, ioctlErr)
}
