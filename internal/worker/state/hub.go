package state

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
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
	client := e.Client(node, "")
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	return call(ctx, client)
}

// Trusted returns the hub's keys: those that the settings name, as the lease has changed them since.
func (e Enrolment) Trusted() []protocol.Fingerprint { return e.Lease.Trusted(e.Fingerprints) }

// Named returns the hubs that the settings named.
func (e Enrolment) Named() []string {
	if len(e.Hubs) > 0 || e.Hub == "" {
		return e.Hubs
	}
	return []string{e.Hub}
}

// Naming returns the enrolment with these as the settings' hubs. There must be one.
func (e Enrolment) Naming(hubs []string) Enrolment {
	e.Hub, e.Hubs = hubs[0], nil
	if len(hubs) > 1 {
		e.Hubs = hubs
	}
	return e
}

// IsWith reports whether settings that name these hubs still mean the enrolment's: they share one with the settings
// that it was made with, or with its roster.
func (e Enrolment) IsWith(hubs []string) bool {
	known := slices.Clone(e.Named())
	for _, hub := range e.Lease.Several() {
		known = append(known, hub.Endpoint)
	}
	return slices.ContainsFunc(hubs, func(hub string) bool { return slices.Contains(known, hub) })
}

// At returns the enrolment for the hubs that the settings name now. The lease's word does not hold for others.
func (e Enrolment) At(hubs []string, fingerprints []protocol.Fingerprint) Enrolment {
	if !e.IsWith(hubs) {
		return Enrolment{Keys: e.Keys, Fingerprints: e.Lease.Trusted(fingerprints)}.Naming(hubs)
	}
	e.Fingerprints = fingerprints
	return e.Naming(hubs)
}

// Client returns a client of its hubs. Close it after use. A hub can move, so it looks where the lease says, where the
// settings say, and where the tunnel has last heard a hub from. Of several hubs, it asks the one at first before all.
func (e Enrolment) Client(node Node, first string) *protocol.Client {
	roster := e.Lease.Several()
	addresses := slices.Concat(cmp.Or(e.Lease, &protocol.Lease{}).Hubs, e.Named())
	if i := slices.Index(addresses, first); i > 0 && roster != nil {
		addresses = slices.Insert(slices.Delete(addresses, i, i+1), 0, first)
	}
	return protocol.NewClientOf(protocol.Hubs{
		Addresses: addresses, Named: e.Named(), Several: roster != nil || len(e.Hubs) > 1, LastGood: node.LastGood,
		Heard: func() (heard []string) {
			for _, hub := range e.onTunnel() {
				if at := heardFrom(node.Interface, hub); at.IsValid() {
					heard = append(heard, at.String())
				}
			}
			return heard
		},
	}, e.Trusted(), e.Keys)
}

// HubAt returns the hub of the roster to which a way leads, or zero.
func (e Enrolment) HubAt(node Node, way protocol.Way) protocol.Hub {
	roster := e.Lease.Several()
	i := slices.IndexFunc(roster, func(hub protocol.Hub) bool { return hub.Endpoint == way.Address })
	if i < 0 && way.At.IsValid() {
		heard := func(hub protocol.Hub) bool { return heardFrom(node.Interface, hub.Address) == way.At }
		i = slices.IndexFunc(roster, heard)
	}
	if i < 0 {
		return protocol.Hub{}
	}
	return roster[i]
}

// onTunnel returns the hubs' addresses there.
func (e Enrolment) onTunnel() []netip.Addr {
	if hubs := e.Lease.HubAddresses(); hubs != nil || e.Lease == nil {
		return hubs
	}
	server, _ := netip.ParseAddrPort(strings.TrimPrefix(e.Lease.Server, "https://"))
	return []netip.Addr{server.Addr()}
}

// heardFrom returns a hub's endpoint on the link, or zero. A hub has the same port for TCP and UDP.
func heardFrom(link string, hub netip.Addr) netip.AddrPort {
	status, _ := wireguard.Inspect(link, hub) // A link that cannot be read has heard nothing.
	return status.Endpoint
}

// Reader returns a reader of its Node, for a command that has no settings. With several hubs, any server will do.
func (n Node) Reader(root host.Root) (*k3s.NodeReader, error) {
	e, _ := ReadEnrolment(root) // Without it, the one server must do.
	if n.Hub == "" {
		e.Lease = nil
	} else if e.Lease != nil && e.Lease.Several() == nil { // k3s may have been left with that of a hub that is gone.
		n.Server = e.Lease.Server
	}
	server, err := url.Parse(n.Server)
	if err != nil {
		return nil, err
	}
	return &k3s.NodeReader{Agent: n.Agent(root), Servers: e.Lease.Servers(server), Name: n.Name}, nil
}
