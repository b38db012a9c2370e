// Package netdump lists the kernel's links, addresses and routes. A dump that
// a concurrent change interrupted is asked for again, as the kernel expects.
package netdump

import (
	"cmp"
	"errors"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Link returns the named link, or nil if there is none.
func Link(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil, nil
	}
	return link, err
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
