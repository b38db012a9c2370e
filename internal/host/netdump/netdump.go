// Package netdump lists the kernel's links, addresses and routes. A dump that
// a concurrent change interrupted is asked for again, as the kernel expects.
package netdump

import (
	"cmp"
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Links lists every link.
func Links() ([]netlink.Link, error) { return complete(netlink.LinkList) }

// Addresses lists the addresses of link, or of every link if it is nil.
func Addresses(link netlink.Link) ([]netlink.Addr, error) {
	return complete(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
}

// Routes lists the IPv4 and IPv6 unicast routes of every table.
func Routes() ([]netlink.Route, error) {
	filter := &netlink.Route{Table: unix.RT_TABLE_UNSPEC, Type: unix.RTN_UNICAST}
	list := func(family int) ([]netlink.Route, error) {
		return netlink.RouteListFiltered(family, filter, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
	}
	v4, v4Err := complete(func() ([]netlink.Route, error) { return list(netlink.FAMILY_V4) })
	v6, v6Err := complete(func() ([]netlink.Route, error) { return list(netlink.FAMILY_V6) })
	return append(v4, v6...), cmp.Or(v4Err, v6Err)
}

// Link returns the named link, or nil if there is none.
func Link(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil, nil
	}
	return link, err
}

// complete repeats a dump that was interrupted.
func complete[T any](dump func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// Device reads a WireGuard link. It needs root. Like ConfigureDevice, it makes a client for each use: one
// that was made before the kernel loaded its WireGuard module would never see kernel links.
func Device(name string) (wgtypes.Device, error) {
	client, err := wgctrl.New()
	if err != nil {
		return wgtypes.Device{}, err
	}
	defer client.Close()
	device, err := client.Device(name)
	return *cmp.Or(device, &wgtypes.Device{}), err
}

// ConfigureDevice changes a WireGuard link's key, port or peers.
func ConfigureDevice(name string, change wgtypes.Config) error {
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ConfigureDevice(name, change)
}
