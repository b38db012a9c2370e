package link

import (
	"errors"
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/address"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Device is the peers of a WireGuard link.
type Device interface {
	Peers() ([]wgtypes.Peer, error)
	Change([]wgtypes.PeerConfig) error
}

// Named is the Device of this machine's link with that name.
type Named string

// Peers implements Device.
func (n Named) Peers() ([]wgtypes.Peer, error) {
	device, err := netdump.Device(string(n))
	return device.Peers, err
}

// Change implements Device.
func (n Named) Change(peers []wgtypes.PeerConfig) error {
	return netdump.ConfigureDevice(string(n), wgtypes.Config{Peers: peers})
}

// Detached is the Device of a hub under --root. Its files may be a copy of those of the hub that runs on this machine,
// so it must leave the machine's links alone.
type Detached struct{}

var errDetached = errors.New("the hub under --root does not run")

// Peers implements Device.
func (Detached) Peers() ([]wgtypes.Peer, error) { return nil, errDetached }

// Change implements Device.
func (Detached) Change([]wgtypes.PeerConfig) error { return errDetached }

// Link is the hub's link, and what its settings say about it. Its exported methods only read.
type Link struct {
	device  Device
	network address.Network
	ownKey  string
	// adopted says that wg-quick has made the link, so that it may have peers of the operator's.
	adopted bool
}

// New returns the link of a hub with these settings.
func New(cfg config.Hub, device Device) Link {
	return Link{
		device:  device,
		network: address.Network{Own: cfg.Address, Own6: cfg.Address6},
		ownKey:  cfg.PublicKey(),
		adopted: cfg.Adopt,
	}
}

// Peers returns the peers that the link has now.
func (l Link) Peers() ([]wgtypes.Peer, error) {
	peers, err := l.device.Peers()
	return peers, linkDown(err)
}

func (l Link) change(changes []wgtypes.PeerConfig) error {
	if len(changes) == 0 {
		return nil
	}
	return linkDown(l.device.Change(changes))
}

// Pool returns the link's range, and the keys and addresses that are taken on the link beside those in the records. On
// an adopted link it looks each time, since the operator may have added a peer a moment ago.
func (l Link) Pool(latest func() registry.Records) (address.Pool, error) {
	pool := address.Pool{Network: l.network, Keys: []string{l.ownKey}}
	if !l.adopted {
		return pool, nil
	}
	peers, err := l.Peers()
	if err != nil {
		return address.Pool{}, err
	}
	records := latest() // The records are read after the peers, so that they have any lease granted meanwhile.
	for _, peer := range peers {
		if key := peer.PublicKey.String(); !records.HasWireGuardKey(key) {
			pool.Keys = append(pool.Keys, key)
			pool.Ranges = append(pool.Ranges, allowedIPs(peer)...)
		}
	}
	return pool, nil
}

func allowedIPs(peer wgtypes.Peer) []netip.Prefix {
	var ranges []netip.Prefix
	for _, allowed := range peer.AllowedIPs {
		ranges = append(ranges, netdump.Prefix(&allowed))
	}
	return ranges
}

// linkDown is the refusal for any failure of the link. A nil cause gives nil.
func linkDown(cause error) error {
	if cause == nil {
		return nil
	}
	failure := fault.Wrap(cause, "the hub's end of the tunnel is down", "see on the hub: journalctl -u wgjoin-hub")
	failure.Code = protocol.Unavailable
	return failure
}
