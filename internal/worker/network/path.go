package network

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/resolve"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Path is the way to the server: its address on the tunnel, and the link with the session of the peer that reaches it.
type Path struct {
	Server netip.Addr
	wireguard.Status
	// hubs are the addresses of several, one of which is the server.
	hubs []netip.Addr
}

// FindPath looks the server up, and checks that packets for it go into the tunnel.
func FindPath(ctx context.Context, s spec.Spec) (path Path, _ error) {
	name := s.Access.Server.Hostname()
	addr, err := resolve.First(ctx, name)
	if err != nil {
		return path, fault.Wrap(err, "cannot resolve the server "+name, "give the server's address on the tunnel")
	}
	if err := s.Access.Link.CheckServer(addr); err != nil {
		what := "the server " + name + " is not on the tunnel"
		return path, &fault.Error{Kind: fault.Final, What: what, Why: err.Error()}
	}
	path.Server, path.hubs = addr, s.Access.Hubs()
	path.Status, err = wireguard.Inspect(s.Interface, addr)
	if err != nil {
		return path, err
	}
	if routes, err := netlink.RouteGet(addr.AsSlice()); err != nil || routes[0].LinkIndex != path.Index {
		fix := "remove the route or the rule that takes them elsewhere"
		if !s.Access.Link.RoutesTo(addr) {
			fix = "remove Table from wg-config, or add the route yourself"
		}
		return path, fault.New(fmt.Sprintf("packets for the server %s are not routed into %s", addr, s.Interface),
			fix+"; see: ip route get "+addr.String())
	}
	return path, nil
}

// Describe says how the Spec's link runs.
func Describe(s spec.Spec, link wireguard.Status) string {
	runBy := "kernel WireGuard"
	if link.Foreign {
		runBy = "run by something else and left alone"
	} else if link.Userspace {
		runBy = "embedded wireguard-go"
	}
	return fmt.Sprintf("%s at %s, MTU %d, %s", s.Interface, s.Access.Link.Address(), link.MTU, runBy)
}

// LinkDown is the fault of a link that does not run.
func LinkDown(name string) error {
	return &fault.Error{Code: fault.LinkDown, What: name + " is not up", Fix: "see: journalctl -u wgjoin"}
}

// NoHandshake is the fault of a link that has no session.
func NoHandshake(link wireguard.Status, hubAnswers bool) *fault.Error {
	failure := &fault.Error{Code: fault.NoHandshake, What: fmt.Sprint("no handshake with ", link.Endpoint)}
	port := link.Endpoint.Port()
	switch {
	case hubAnswers:
		failure.Why = "the hub answers over TCP, so UDP is probably blocked"
		failure.Fix = fmt.Sprintf("allow UDP %d inbound at the VPS and its provider", port)
	case !link.Endpoint.IsValid():
		failure.What = "no handshake with the server"
		failure.Why = "its [Peer] has no Endpoint, so this machine can only wait to be called"
		failure.Fix = "add Endpoint = <server's public address>:<port> to wg-config"
	default:
		failure.Why = "UDP is blocked on the way, or one end does not have the other's key"
		failure.Fix = fmt.Sprintf("allow UDP %d inbound at the server and its provider, "+
			"and check that `wg show` there lists the peer %s", port, link.PublicKey)
	}
	return failure
}

// TooNarrow is the fault of a path whose largest packet is below the link's MTU.
func (p Path) TooNarrow(largest int) error {
	failure := &fault.Error{
		Kind: fault.Final, Code: fault.NarrowPath,
		What: fmt.Sprintf("the path to %s drops full-size packets: the tunnel's MTU of %d is too large",
			p.Endpoint, p.MTU),
		Why: fmt.Sprintf("the largest that came back had %d bytes; pods would hang on large replies", largest),
		Fix: fmt.Sprintf("set wg-mtu: %d here, and the same MTU on the server's end", largest),
	}
	if p.Foreign {
		failure.Fix = fmt.Sprintf("set MTU = %d in the wg-quick file at both ends, and restart the links", largest)
	}
	return failure
}
