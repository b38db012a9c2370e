package wireguard

import (
	"net/netip"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// sessionLife is the age at which WireGuard refuses a session's keys.
const sessionLife = 180 * time.Second

// Status is a link as it is now, and its session with one peer.
type Status struct {
	// Index is the link's ifindex, or 0 if there is no such link.
	Index int
	MTU   int
	// Running says that the link is up and that a WireGuard serves it.
	Running   bool
	Userspace bool
	// Foreign says that no [Tunnel] made the link.
	Foreign   bool
	PublicKey string
	// Endpoint and Handshake are the peer's, and are zero if there has been none.
	Endpoint  netip.AddrPort
	Handshake time.Time
	// Received counts the bytes from the peer. Unlike Handshake, it shows life whatever the clock has done.
	Received int64
}

// Inspect reads the named link, and the peer through which the link reaches toward. It needs root.
func Inspect(name string, toward netip.Addr) (Status, error) {
	// Inspect runs often, and a large cluster has many routes, so it does not call observe.
	have, err := observeAttributes(name)
	if err != nil || have.Index == 0 {
		return Status{}, err
	}
	have.Device, err = readDevice(name)
	if err != nil {
		return Status{}, err
	}

	status := Status{Index: have.Index, MTU: have.MTU, Userspace: have.Userspace, Foreign: !have.Ours}
	if !isServed(have) {
		return status, nil
	}
	peer := peerToward(have.Device, toward)
	status.Running = have.Up
	status.PublicKey = have.Device.PublicKey.String()
	status.Endpoint = netdump.AddrPort(peer.Endpoint)
	status.Handshake = peer.LastHandshakeTime
	status.Received = peer.ReceiveBytes
	return status, nil
}

// peerToward returns the peer with the longest prefix that holds addr, or the zero Peer.
func peerToward(device wgtypes.Device, addr netip.Addr) wgtypes.Peer {
	var found wgtypes.Peer
	longest := -1
	for _, peer := range device.Peers {
		for _, allowed := range peer.AllowedIPs {
			prefix := netdump.Prefix(&allowed)
			if prefix.Contains(addr) && prefix.Bits() > longest {
				found = peer
				longest = prefix.Bits()
			}
		}
	}
	return found
}

// Alive reports whether there is a session at now.
func (s Status) Alive(now time.Time) bool {
	return s.Running && !s.Handshake.IsZero() && now.Sub(s.Handshake).Abs() < sessionLife
}
