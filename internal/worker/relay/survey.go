package relay

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// surveyLimit has room for six echoes.
const surveyLimit = 1500 * time.Millisecond

// OnLink returns the address of the hub that has the range on the link of this name, or zero.
func OnLink(name string, roster []protocol.Hub) netip.Addr {
	if len(roster) == 0 {
		return netip.Addr{}
	}
	device, _ := netdump.Device(name) // Without the link, none has.
	key := netmap.Relay(device).PublicKey.String()
	for _, hub := range roster {
		if hub.PublicKey == key {
			return hub.Address
		}
	}
	return netip.Addr{}
}

// Survey probes each hub once, for a command. It needs no service.
func Survey(ctx context.Context, name string, roster []protocol.Hub) (hubs []report.WorkersHub) {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	relay := OnLink(name, roster)
	for _, hub := range roster {
		hubs = append(hubs, report.WorkersHub{
			Name: hub.Name, Address: hub.Address, Endpoint: hub.Endpoint, Relays: hub.Address == relay,
		})
	}
	var probes sync.WaitGroup
	for i := range hubs {
		probes.Go(func() { hubs[i].Answers = pathprobe.Echoed(ctx, hubs[i].Address) })
	}
	probes.Wait()
	return hubs
}
