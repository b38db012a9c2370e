package wireguard

import (
	"errors"
	"fmt"
	"io/fs"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

const (
	// ownGroup ("wgjn") marks the links that we made. Unlike an alias, a group is
	// set by the call that creates a link, so no crash can leave one unmarked.
	ownGroup = 0x77676a6e
	// ownProtocol marks the routes that we added, so that the operator's are left alone.
	ownProtocol netlink.RouteProtocol = 207
)

// observe reads the named link. Its device stays empty if no WireGuard answers
// for it, and also, with an error that wraps fs.ErrPermission, for a caller who is not root.
func observe(name string) (observed, error) {
	have, err := observeLink(name)
	if have.index == 0 {
		return have, err
	}
	addresses, err := netdump.Addresses(linkAt(have.index))
	if err != nil {
		return have, err
	}
	for _, address := range addresses {
		// The kernel gives a TUN device a link-local IPv6 address by itself.
		if prefix := netdump.Prefix(address.IPNet); !prefix.Addr().Is6() || !prefix.Addr().IsLinkLocalUnicast() {
			have.addresses = append(have.addresses, prefix)
		}
	}
	routes, err := netdump.Routes()
	if err != nil {
		return have, err
	}
	for _, r := range routes {
		if r.LinkIndex == have.index && r.Protocol == ownProtocol && r.Dst != nil {
			have.routes = append(have.routes, route{netdump.Prefix(r.Dst), r.Table})
		}
	}
	have.device, err = readDevice(name)
	return have, err
}

// observeLink leaves out addresses, routes and device.
func observeLink(name string) (observed, error) {
	link, err := netdump.Link(name)
	if link == nil {
		return observed{}, err
	}
	attrs := link.Attrs()
	return observed{
		index:     attrs.Index,
		ours:      attrs.Group == ownGroup,
		userspace: link.Type() != "wireguard",
		up:        attrs.Flags&net.FlagUp != 0,
		mtu:       attrs.MTU,
	}, nil
}

func readDevice(name string) (device wgtypes.Device, err error) {
	err = withClient(func(client *wgctrl.Client) error {
		found, err := client.Device(name)
		if err == nil {
			device = *found
		}
		return err
	})
	// A socket that refuses is what a killed wireguard-go leaves behind.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		err = nil
	}
	return device, err
}

// withClient makes a client for each use: one that was made before the kernel
// loaded its WireGuard module would never see kernel links.
func withClient(use func(*wgctrl.Client) error) error {
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// createInKernel returns false if the kernel has no WireGuard.
func createInKernel(name string, mtu int) (bool, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.Group = name, mtu, ownGroup
	err := netlink.LinkAdd(&netlink.Wireguard{LinkAttrs: attrs})
	if errors.Is(err, unix.EOPNOTSUPP) {
		return false, nil
	}
	return err == nil, err
}

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

// apply stops after dropping addresses, because the kernel drops routes and
// secondary addresses with them: the caller must look again.
func (d linkDiff) apply(index int) (complete bool, err error) {
	link := linkAt(index)
	for _, address := range d.dropAddresses {
		if err := netlink.AddrDel(link, &netlink.Addr{IPNet: netdump.IPNet(address)}); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return false, fmt.Errorf("remove address %s: %w", address, err)
		}
	}
	if len(d.dropAddresses) > 0 {
		return false, nil
	}
	if d.mtu != 0 {
		if err := netlink.LinkSetMTU(link, d.mtu); err != nil {
			return false, fmt.Errorf("set MTU %d: %w", d.mtu, err)
		}
	}
	for _, address := range d.addAddresses {
		// As with wg-quick, no broadcast address: the last one of the range may be a peer's.
		addr := &netlink.Addr{IPNet: netdump.IPNet(address), Broadcast: net.IPv4zero.To4(), Flags: unix.IFA_F_NODAD}
		if err := netlink.AddrReplace(link, addr); err != nil {
			return false, fmt.Errorf("add address %s: %w", address, err)
		}
	}
	if d.setUp {
		if err := netlink.LinkSetUp(link); err != nil {
			return false, fmt.Errorf("bring the link up: %w", err)
		}
	}
	for _, route := range d.dropRoutes {
		if err := netlink.RouteDel(route.on(index)); err != nil && !errors.Is(err, unix.ESRCH) {
			return false, fmt.Errorf("remove route %s: %w", route.to, err)
		}
	}
	for _, route := range d.addRoutes {
		// Append leaves another link's route to the same range in place, and in force.
		if err := netlink.RouteAppend(route.on(index)); err != nil && !errors.Is(err, unix.EEXIST) {
			return false, fmt.Errorf("add route %s: %w", route.to, err)
		}
	}
	return true, nil
}

func (r route) on(index int) *netlink.Route {
	return &netlink.Route{LinkIndex: index, Dst: netdump.IPNet(r.to), Table: r.table, Protocol: ownProtocol, Scope: netlink.SCOPE_LINK}
}

// RemoveAll deletes every link that a [Tunnel] made, and returns their names. No Tunnel may be running.
func RemoveAll() ([]string, error) {
	links, err := netdump.Links()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, link := range links {
		if attrs := link.Attrs(); attrs.Group == ownGroup {
			if err := netlink.LinkDel(link); err != nil {
				return names, fmt.Errorf("delete %s: %w", attrs.Name, err)
			}
			removeSocket(attrs.Name)
			names = append(names, attrs.Name)
		}
	}
	return names, nil
}
