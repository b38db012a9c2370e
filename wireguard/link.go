package wireguard

import (
	"errors"
	"fmt"
	"io/fs"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
)

const (
	// ownGroup ("wgjn") marks the links that wgjoin has made. Unlike an alias, a group is set by the call that creates
	// a link, so no crash can leave a link unmarked.
	ownGroup = 0x77676a6e
	// ownProtocol marks the routes that wgjoin has added, so that the operator's are left alone.
	ownProtocol netlink.RouteProtocol = 207
)

// observe reads the named link. It needs root. The link's Device stays empty if no WireGuard answers for the link.
func observe(name string) (netmap.Link, error) {
	have, err := observeWithoutDevice(name)
	if err != nil || have.Index == 0 {
		return netmap.Link{}, err
	}
	have.Device, err = readDevice(name)
	return have, err
}

// observeAsAnyUser is observe for a dry run. For a caller who is not root, the link lacks its Device and is not whole.
func observeAsAnyUser(name string) (have netmap.Link, isWhole bool, err error) {
	have, err = observe(name)
	if errors.Is(err, fs.ErrPermission) {
		return have, false, nil
	}
	return have, err == nil, err
}

func observeWithoutDevice(name string) (netmap.Link, error) {
	have, err := observeAttributes(name)
	if err != nil || have.Index == 0 {
		return netmap.Link{}, err
	}

	addresses, err := netdump.Addresses(linkAt(have.Index))
	if err != nil {
		return netmap.Link{}, err
	}
	for _, address := range addresses {
		prefix := netdump.Prefix(address.IPNet)
		// The kernel gives a TUN device a link-local IPv6 address by itself.
		if prefix.Addr().Is6() && prefix.Addr().IsLinkLocalUnicast() {
			continue
		}
		have.Addresses = append(have.Addresses, prefix)
	}

	routes, err := netdump.Routes()
	if err != nil {
		return netmap.Link{}, err
	}
	for _, route := range routes {
		if route.LinkIndex == have.Index && route.Protocol == ownProtocol && route.Dst != nil {
			have.Routes = append(have.Routes, netmap.Route{To: netdump.Prefix(route.Dst), Table: route.Table})
		}
	}
	return have, nil
}

// observeAttributes leaves out the link's addresses, routes and device.
func observeAttributes(name string) (netmap.Link, error) {
	link, err := netdump.Link(name)
	if err != nil || link == nil {
		return netmap.Link{}, err
	}
	attrs := link.Attrs()
	return netmap.Link{
		Index:     attrs.Index,
		MTU:       attrs.MTU,
		Up:        attrs.Flags&net.FlagUp != 0,
		Ours:      attrs.Group == ownGroup,
		Userspace: link.Type() != "wireguard",
	}, nil
}

// readDevice returns the zero Device if no WireGuard answers for the link.
func readDevice(name string) (wgtypes.Device, error) {
	device, err := netdump.Device(name)
	// A socket that refuses is what a killed wireguard-go leaves behind.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return wgtypes.Device{}, nil
	}
	return device, err
}

// isServed reports whether a WireGuard, the kernel's or a program's, has answered for the link.
func isServed(have netmap.Link) bool { return have.Device.Name != "" }

func linkAt(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

// RemoveAll deletes every link that a [Tunnel] has made, and returns their names, also with an error. No Tunnel may be
// running.
func RemoveAll() ([]string, error) {
	links, err := netdump.Links()
	if err != nil {
		return nil, err
	}

	var names []string
	for _, link := range links {
		attrs := link.Attrs()
		if attrs.Group != ownGroup {
			continue
		}
		if err := netlink.LinkDel(link); err != nil {
			return names, fmt.Errorf("delete %s: %w", attrs.Name, err)
		}
		removeSocket(attrs.Name)
		names = append(names, attrs.Name)
	}
	return names, nil
}
