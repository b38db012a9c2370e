package state

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/wireguard"
)

// callLimit keeps a hub that is gone from holding its caller up.
const callLimit = 5 * time.Second

// CallHub makes one brief call with the keys on disk. Without keys it makes none, since no hub knows this machine.
func CallHub(ctx context.Context, root host.Root, call func(context.Context, *protocol.Client) error) error {
	e, err := ReadEnrolment(root)
	if !e.Keys.Whole() {
		return err
	}
	node, _ := ReadNode(root) // Without it, DNS must do.
	client := e.Client(node)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return call(ctx, client)
}

// Trusted returns the hub's keys: those that the settings name, as the lease has changed them since.
func (e Enrolment) Trusted() []protocol.Fingerprint { return e.Lease.Trusted(e.Fingerprints) }

// Client returns a client of its hub. Close it after use. A hub can move, so it looks where the lease
// says, where the settings say, and where the tunnel has last heard the hub from.
func (e Enrolment) Client(node Node) *protocol.Client {
	client := protocol.NewClient(e.Hub, e.Trusted(), e.Keys)
	addresses := slices.Compact(append(slices.Clone(cmp.Or(e.Lease, &protocol.Lease{}).Hubs), e.Hub))
	client.Transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		var dials []func(context.Context) (net.Conn, error)
		for _, address := range addresses {
			dials = append(dials, func(ctx context.Context) (net.Conn, error) {
				return node.LastGood.Dial(ctx, network, address)
			})
		}
		return resolve.Race(ctx, append(dials, func(ctx context.Context) (net.Conn, error) {
			heard := e.heardFrom(node.Interface)
			if !heard.IsValid() || slices.Contains(addresses, heard.String()) {
				return nil, errors.ErrUnsupported
			}
			return node.LastGood.Dial(ctx, network, heard.String())
		})...)
	}
	return client
}

// heardFrom returns the hub's endpoint on the link, or zero. The hub has the same port for TCP and UDP.
func (e Enrolment) heardFrom(link string) netip.AddrPort {
	if e.Lease == nil {
		return netip.AddrPort{}
	}
	server, _ := netip.ParseAddrPort(strings.TrimPrefix(e.Lease.Server, "https://"))
	status, _ := wireguard.Inspect(link, server.Addr()) // A link that cannot be read has heard nothing.
	return status.Endpoint
}

// At returns the enrolment for the hub that the settings name now. The lease's word does not hold for another address.
func (e Enrolment) At(hub string, fingerprints []protocol.Fingerprint) Enrolment {
	if e.Hub != hub {
		return Enrolment{Keys: e.Keys, Hub: hub, Fingerprints: e.Lease.Trusted(fingerprints)}
	}
	e.Fingerprints = fingerprints
	return e
}
