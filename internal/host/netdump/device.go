package netdump

import (
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// Both functions make a client for each call. A client that was made before the kernel loaded its WireGuard module
// would never see the kernel's links.

// Device reads a WireGuard link. It needs root.
func Device(name string) (wgtypes.Device, error) {
	client, err := wgctrl.New()
	if err != nil {
		return wgtypes.Device{}, err
	}
	defer client.Close()

	device, err := client.Device(name)
	if err != nil {
		return wgtypes.Device{}, err
	}
	return *device, nil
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
