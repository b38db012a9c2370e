package control

import (
	"errors"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Device is the peers of the hub's link.
type Device interface {
	Peers() ([]wgtypes.Peer, error)
	Change([]wgtypes.PeerConfig) error
}

// Link is the Device of the link with this name.
type Link string

// Peers implements Device.
func (l Link) Peers() ([]wgtypes.Peer, error) {
	device, err := netdump.Device(string(l))
	return device.Peers, err
}

// Change implements Device.
func (l Link) Change(peers []wgtypes.PeerConfig) error {
	return netdump.ConfigureDevice(string(l), wgtypes.Config{Peers: peers})
}

// NoLink is the Device of a hub that must leave this machine's links alone.
type NoLink struct{}

var errNoLink = errors.New("the hub under --root does not run")

// Peers implements Device.
func (NoLink) Peers() ([]wgtypes.Peer, error) { return nil, errNoLink }

// Change implements Device.
func (NoLink) Change([]wgtypes.PeerConfig) error { return errNoLink }
