package direct

import (
	"context"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// offerSource finds out where other workers can call this one.
type offerSource struct {
	link     string
	provider cloud.Provider

	// network is the cloud's name for the machine's network. It is asked for once.
	network string
	local   netip.AddrPort
	readAt  time.Time
}

func (s *offerSource) offer(ctx context.Context) protocol.Offer {
	if s.readAt.IsZero() {
		s.network = s.provider.Network(ctx)
		s.provider.Close()
	}
	if time.Since(s.readAt) > checkEvery { // A burst of joins brings a reply each second.
		s.local = localEndpoint(s.link)
		s.readAt = time.Now()
	}
	return protocol.Offer{Ability: protocol.Able, Local: s.local, Network: s.network}
}

// localEndpoint returns the link's port, at the address from which this machine reaches a hub. It is zero if that
// cannot be told, and other workers then call only the endpoint that the hub sees.
func localEndpoint(link string) netip.AddrPort {
	device, err := netdump.Device(link)
	if err != nil {
		return netip.AddrPort{}
	}
	for _, peer := range device.Peers {
		if netmap.IsDirect(peer) || peer.Endpoint == nil {
			continue
		}
		if routes, err := netlink.RouteGet(peer.Endpoint.IP); err == nil {
			source, _ := netip.AddrFromSlice(routes[0].Src)
			return netip.AddrPortFrom(source.Unmap(), uint16(device.ListenPort))
		}
	}
	return netip.AddrPort{}
}
