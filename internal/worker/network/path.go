package network

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Path is the way to a k3s server through the tunnel.
type Path struct {
	// Status is the link, with the session of the peer that reaches Server.
	wireguard.Status
	Name   string
	Server netip.Addr
	// Ends are the addresses of all servers. The tunnel works while any of them answers.
	Ends []netip.Addr
	// Newest is the link with the newest session of any end. Its Received counts the bytes from all ends.
	Newest wireguard.Status
}

// endsOf returns the address of each hub, or in a static join that of the server.
func endsOf(link spec.Link, server netip.Addr) []netip.Addr {
	ends := link.Roster.Addresses()
	if !slices.Contains(ends, server) {
		return []netip.Addr{server}
	}
	return ends
}

// FindPath looks a server up, and checks that packets for it go into the tunnel.
func FindPath(ctx context.Context, link spec.Link, server *url.URL) (Path, error) {
	name := server.Hostname()
	addr, err := resolve.First(ctx, name)
	if err != nil {
		return Path{}, fault.Wrap(err, "cannot resolve the server "+name, "give the server's address on the tunnel")
	}
	if err := link.NetMap.CheckServer(addr); err != nil {
		return Path{}, fault.Refusal("", "the server "+name+" is not on the tunnel", "").Because(err)
	}

	path, err := Path{Name: link.Name, Server: addr, Ends: endsOf(link, addr)}.Reread()
	if err != nil {
		return path, err
	}
	if routes, err := netlink.RouteGet(addr.AsSlice()); err != nil || routes[0].LinkIndex != path.Index {
		return path, notRouted(link, addr)
	}
	return path, nil
}

func notRouted(link spec.Link, server netip.Addr) error {
	fix := "remove the route or the rule that takes them elsewhere"
	if !link.NetMap.RoutesTo(server) {
		fix = "remove Table from wg-config, or add the route yourself"
	}
	return fault.New(fmt.Sprintf("packets for the server %s are not routed into %s", server, link.Name),
		fix+"; see: ip route get "+server.String())
}

// Reread returns the path with the link and its sessions as they are now.
func (p Path) Reread() (Path, error) {
	p.Status = wireguard.Status{}
	p.Newest = wireguard.Status{}

	var received int64
	for i, end := range p.Ends {
		session, err := wireguard.Inspect(p.Name, end)
		if err != nil {
			return p, err
		}
		received += session.Received
		if end == p.Server {
			p.Status = session
		}
		if i == 0 || session.Handshake.After(p.Newest.Handshake) {
			p.Newest = session
		}
	}
	p.Newest.Received = received
	return p, nil
}

// Knock asks each end for an answer.
func (p Path) Knock() {
	for _, end := range p.Ends {
		pathprobe.Knock(end)
	}
}

// Describe says how a link runs.
func Describe(link spec.Link, status wireguard.Status) string {
	runBy := "kernel WireGuard"
	if status.Foreign {
		runBy = "run by something else and left alone"
	} else if status.Userspace {
		runBy = "embedded wireguard-go"
	}
	return fmt.Sprintf("%s at %s, MTU %d, %s", link.Name, link.NetMap.Address(), status.MTU, runBy)
}
