package netdump

import (
	"cmp"
	"errors"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const mainTable, localRoute = unix.RT_TABLE_MAIN, unix.RTN_LOCAL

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

// complete repeats a dump that was interrupted.
func complete[T any](dump func() ([]T, error)) (items []T, err error) {
	for range 10 {
		items, err = dump()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}
