package hubclient

import (
	"context"
	"net/netip"
	"sync"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Subscribers get the updates of [Client.Follow]. Every field must be set.
type Subscribers struct {
	// Outdated is told why a hub finds the lease outdated. The poll then waits until a Session has brought a new one.
	Outdated func(why string)

	// Workers gets the list after each reply. If it fails, the hub is not told that this list is in force.
	Workers func(Workers) error
	// Offer returns what other workers should know of this one. It is called before each request.
	Offer func(context.Context) protocol.Offer

	// RelayMoved is called once [Client.Relay] has changed, with a line for the log.
	RelayMoved func(line string)
	// Redial asks for a new handshake with a hub that has never answered.
	Redial func(hub netip.Addr)
}

// Follow polls the hubs and probes them until ctx ends. Call it once the tunnel is up. The poll needs neither ICMP nor
// nftables, so a worker that lacks them still hears of a new lease.
func (c *Client) Follow(ctx context.Context, to Subscribers, log progress.Sink) {
	ticked := make(chan struct{}, 1)
	probes := &prober{client: c, to: to, log: log, ticked: ticked}
	poll := &poller{client: c, to: to, log: log, ticked: ticked}

	var running sync.WaitGroup
	running.Go(func() { probes.run(ctx) })
	running.Go(func() { poll.run(ctx) })
	running.Wait()
}
