package wireguard

import (
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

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
	// Endpoint and Handshake are zero if there has been none.
	Endpoint  netip.AddrPort
	Handshake time.Time
	// Received counts the bytes from that peer. Unlike Handshake, it shows life whatever the clock has done.
	Received int64
}

// Inspect reads the named link, and the peer through which it reaches toward. It needs root.
func Inspect(name string, toward netip.Addr) (Status, error) {
	have, err := observeLink(name) // Not observe: this runs often, and a large cluster has many routes.
	if have.Index != 0 {
		have.Device, err = readDevice(name)
	}
	if err != nil || have.Index == 0 {
		return Status{}, err
	}
	status := Status{
		Index:     have.Index,
		MTU:       have.MTU,
		Running:   have.Up && have.Device.Name != "",
		Userspace: have.Userspace,
		Foreign:   !have.Ours,
	}
	if have.Device.Name != "" {
		status.PublicKey = have.Device.PublicKey.String()
	}
	bits := -1
	for _, peer := range have.Device.Peers {
		for _, allowed := range peer.AllowedIPs {
			if prefix := netdump.Prefix(&allowed); prefix.Contains(toward) && prefix.Bits() > bits {
				bits, status.Endpoint = prefix.Bits(), netdump.AddrPort(peer.Endpoint)
				status.Handshake, status.Received = peer.LastHandshakeTime, peer.ReceiveBytes
			}
		}
	}
	return status, nil
}

// Alive reports whether there is a session at now. WireGuard refuses keys that are 180 s old.
func (s Status) Alive(now time.Time) bool {
	return s.Running && !s.Handshake.IsZero() && now.Sub(s.Handshake).Abs() < 180*time.Second
}
