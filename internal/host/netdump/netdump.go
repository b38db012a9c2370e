// Package netdump lists the kernel's links, addresses and routes, and tells the machine's own networks from the
// cluster's. A dump that a concurrent change has interrupted is asked for again, as the kernel expects.
package netdump

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// Snapshot is all of the kernel's links, addresses and unicast routes.
type Snapshot struct {
	Links     []netlink.Link
	Addresses []netlink.Addr
	Routes    []netlink.Route
}

// TakeSnapshot reads a Snapshot from the kernel.
func TakeSnapshot() (Snapshot, error) {
	links, err := Links()
	if err != nil {
		return Snapshot{}, err
	}
	addresses, err := Addresses(nil)
	if err != nil {
		return Snapshot{}, err
	}
	routes, err := Routes()
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Links: links, Addresses: addresses, Routes: routes}, nil
}

// Link returns the named link, or nil if there is none.
func Link(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil, nil
	}
	return link, err
}

// IsLocal reports whether an address is known to be one of this machine's own.
func IsLocal(addr netip.Addr) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == localRoute
}
