package netdump

import (
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	mainTable  = unix.RT_TABLE_MAIN
	localRoute = unix.RTN_LOCAL
)

// Links lists every link.
func Links() ([]netlink.Link, error) { return retryInterrupted(netlink.LinkList) }

// Addresses lists the addresses of link, or of every link if link is nil.
func Addresses(link netlink.Link) ([]netlink.Addr, error) {
	return retryInterrupted(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
}

// Routes lists the IPv4 and IPv6 unicast routes of every table.
func Routes() ([]netlink.Route, error) {
	v4, err := routesOfFamily(netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	v6, err := routesOfFamily(netlink.FAMILY_V6)
	if err != nil {
		return nil, err
	}
	return append(v4, v6...), nil
}

func routesOfFamily(family int) ([]netlink.Route, error) {
	filter := &netlink.Route{Table: unix.RT_TABLE_UNSPEC, Type: unix.RTN_UNICAST}
	return retryInterrupted(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(family, filter, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
	})
}

const dumpAttempts = 10

// retryInterrupted repeats a dump that a concurrent change has interrupted.
func retryInterrupted[T any](dump func() ([]T, error)) ([]T, error) {
	for range dumpAttempts - 1 {
		items, err := dump()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
	}
	return dump()
}
