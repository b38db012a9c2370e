// Package network gives a worker the link, peers, routes and firewall that its Spec asks for, and keeps them so.
package network

import (
	"context"
	"errors"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Network outlives the attempts to join. It is safe for concurrent use.
type Network struct {
	Link  *Link
	Ports *Ports
}

// New changes nothing yet. Call Close once nothing uses the Network.
func New(relays *relay.Keeper) *Network {
	return &Network{Link: &Link{relays: relays}, Ports: &Ports{}}
}

// Close stops embedded wireguard-go. The link and the firewall stay.
func (n *Network) Close() { n.Link.close() }

// BringUp applies a link. From then on the repair keeps that link, and keeps the ports closed outside it. A link that
// is refused changes neither, since a k3s may still be running over the old one.
func (n *Network) BringUp(ctx context.Context, link spec.Link, ports spec.ClosedPorts, sink progress.Sink) error {
	link = withPort(link, sink)
	if err := Check(link); err != nil {
		return err
	}
	n.Ports.keep(ports)
	return n.Link.bringUp(ctx, link, sink)
}

// Repair undoes drift. It only warns of a fault of the link, which the watch over the join notices by its effects.
// Nothing would notice open ports, so it fails if they cannot be closed.
func (n *Network) Repair(ctx context.Context, sink progress.Sink) error {
	if !n.Link.InUse() {
		return nil
	}
	n.Link.repair(ctx, sink)
	return n.Ports.repair(sink)
}

// Remove deletes wgjoin's links and its table of closed ports. No Network may be running.
func Remove(sink progress.Sink) error {
	links, err := wireguard.RemoveAll()
	for _, name := range links {
		sink.Changed("delete " + name)
	}
	if err != nil {
		return err
	}

	var noTable firewall.Rules
	gone, err := noTable.InForce()
	if gone || errors.Is(err, firewall.ErrUnavailable) {
		return nil
	}
	if err := noTable.Apply(); err != nil {
		return err
	}
	sink.Changed(noTable.String())
	return nil
}

func reportRepairs(lines []string, sink progress.Sink) {
	for _, line := range lines {
		sink.Changed("repair: " + line)
	}
}
