package hubclient

import (
	"context"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// surveyLimit has room for six echoes.
const surveyLimit = 1500 * time.Millisecond

// linkReader reads a WireGuard link. Its callers take a link that cannot be read for one that tells nothing of the
// hubs: the repair reports such a link.
type linkReader func(name string) (wgtypes.Device, error)

// RelayOnLink returns the address of the hub that has the range on the named link. It is zero if none has, and where
// there is nothing to choose.
func RelayOnLink(name string, roster protocol.Roster) netip.Addr {
	return relayOnLink(netdump.Device, name, roster)
}

func relayOnLink(read linkReader, name string, roster protocol.Roster) netip.Addr {
	hubs := failoverHubs(roster)
	if len(hubs) == 0 {
		return netip.Addr{}
	}
	device, _ := read(name)
	relayKey := netmap.Relay(device).PublicKey.String()
	for _, hub := range hubs {
		if hub.PublicKey == relayKey {
			return hub.Address
		}
	}
	return netip.Addr{}
}

// heardEndpoints returns where the tunnel has last heard the hubs from. A hub has the same port for TCP and UDP.
func heardEndpoints(read linkReader, name string, roster protocol.Roster) []string {
	device, _ := read(name)
	var endpoints []string
	for _, hub := range roster {
		if endpoint := endpointOf(device, hub); endpoint.IsValid() {
			endpoints = append(endpoints, endpoint.String())
		}
	}
	return endpoints
}

func endpointOf(device wgtypes.Device, hub protocol.Hub) netip.AddrPort {
	for _, peer := range device.Peers {
		if peer.PublicKey.String() == hub.PublicKey {
			return netdump.AddrPort(peer.Endpoint)
		}
	}
	return netip.AddrPort{}
}

// hubAt returns the tunnel address of the hub that a connection leads to, or zero.
func hubAt(read linkReader, name string, roster protocol.Roster, remote protocol.Remote) netip.Addr {
	hubs := failoverHubs(roster)
	if len(hubs) == 0 || !remote.At.IsValid() {
		return netip.Addr{}
	}
	for _, hub := range hubs {
		if hub.Endpoint == remote.Address {
			return hub.Address
		}
	}

	// The settings may know a hub by another name than the roster does.
	device, _ := read(name)
	for _, hub := range hubs {
		if endpointOf(device, hub) == remote.At {
			return hub.Address
		}
	}
	return netip.Addr{}
}

// Survey probes the hubs once through the named link, for `status` and `doctor`. It needs no service. A single hub
// gets no probe, and so no entry.
func Survey(ctx context.Context, name string, roster protocol.Roster) []report.KnownHub {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()

	relay := RelayOnLink(name, roster)
	var hubs []report.KnownHub
	for _, hub := range failoverHubs(roster) {
		hubs = append(hubs, report.KnownHub{
			Name:     hub.Name,
			Address:  hub.Address,
			Endpoint: hub.Endpoint,
			Relays:   hub.Address == relay,
		})
	}

	var probes sync.WaitGroup
	for i := range hubs {
		probes.Go(func() { hubs[i].Answers = pathprobe.Echoed(ctx, hubs[i].Address) })
	}
	probes.Wait()
	return hubs
}

// AnsweringFirst puts the k3s servers of the hubs that answer before the others, and otherwise keeps their order.
func AnsweringFirst(servers []*url.URL, answers func(hub netip.Addr) bool) []*url.URL {
	var first, last []*url.URL
	for _, server := range servers {
		hub, _ := netip.ParseAddr(server.Hostname()) // A static join's server may have a name, and is then no hub.
		if answers(hub) {
			first = append(first, server)
		} else {
			last = append(last, server)
		}
	}
	return append(first, last...)
}
