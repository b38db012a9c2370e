package netmap

import (
	"fmt"
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Link is a link as the kernel and WireGuard report it. The zero value is a link that does not exist.
type Link struct {
	Index int
	MTU   int
	Up    bool
	// Ours says that wgjoin has made the link.
	Ours bool
	// Userspace says that the link is not one of the kernel's WireGuard.
	Userspace bool
	Addresses []netip.Prefix
	// Routes are only the routes that wgjoin has added.
	Routes []Route
	Device wgtypes.Device
}

// LinkDiff is what must change outside WireGuard itself.
type LinkDiff struct {
	// MTU is 0 if the MTU stays.
	MTU           int
	SetUp         bool
	DropAddresses []netip.Prefix
	AddAddresses  []netip.Prefix
	DropRoutes    []Route
	AddRoutes     []Route
}

// DiffLink compares MTU, addresses and routes.
func DiffLink(want NetMap, have Link) LinkDiff {
	routes := want.Routes()
	diff := LinkDiff{
		SetUp:         !have.Up,
		DropAddresses: without(have.Addresses, want.Addresses),
		AddAddresses:  without(want.Addresses, have.Addresses),
		DropRoutes:    without(have.Routes, routes),
		AddRoutes:     without(routes, have.Routes),
	}
	if have.Index != 0 && have.MTU != want.MTU { // A new link is created with the right MTU.
		diff.MTU = want.MTU
	}
	return diff
}

// Describe returns a line for each change to the link of this name.
func (d LinkDiff) Describe(name string) []string {
	var lines []string
	if d.MTU != 0 {
		lines = append(lines, fmt.Sprintf("set the MTU of %s to %d", name, d.MTU))
	}
	for _, address := range d.DropAddresses {
		lines = append(lines, fmt.Sprintf("remove address %s from %s", address, name))
	}
	for _, address := range d.AddAddresses {
		lines = append(lines, fmt.Sprintf("add address %s to %s", address, name))
	}
	if d.SetUp {
		lines = append(lines, "bring "+name+" up")
	}
	for _, route := range d.DropRoutes {
		lines = append(lines, fmt.Sprintf("remove route %s from %s", route.To, name))
	}
	for _, route := range d.AddRoutes {
		lines = append(lines, fmt.Sprintf("route %s through %s", route.To, name))
	}
	return lines
}
