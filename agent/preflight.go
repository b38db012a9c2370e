package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/pathprobe"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// handshakeLimit lets WireGuard try six times before an attempt gives its verdict.
const handshakeLimit = 30 * time.Second

func (j *join) tunnel() wireguard.Tunnel {
	return wireguard.Tunnel{Name: j.config.link, Foreign: systemd.WGQuick(j.config.link).Enabled(string(j.root))}
}

func (j *join) tunnelStep(ctx context.Context) (summary string, err error) {
	if err := j.network.bringUp(ctx, j.tunnel(), j.access.tunnel, j.sink); err != nil {
		return "", err
	}
	if j.link, err = wireguard.Inspect(j.config.link, netip.Addr{}); err != nil {
		return "", err
	}
	if !j.config.startK3s {
		// Nothing starts from it here, and whoever runs k3s may want it while the server is away.
		changes, err := j.envChanges()
		if err == nil {
			err = plan.Apply(ctx, changes, j.sink)
		}
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%s at %s, MTU %d, %s", j.config.link, j.access.tunnel.Address(), j.link.MTU, runBy(j.link)), nil
}

func runBy(link wireguard.Status) string {
	switch {
	case link.Foreign:
		return "run by something else and left alone"
	case link.Userspace:
		return "embedded wireguard-go"
	default:
		return "kernel WireGuard"
	}
}

func (j *join) preflight() k3sinstall.Preflight {
	p := k3sinstall.Preflight{Server: j.access.server, Token: j.access.token, NodeName: j.identity.name}
	if j.machine.certName == j.identity.name {
		p.Certificate = j.machine.certificate
	}
	return p
}

func (j *join) preflightStep(ctx context.Context) (string, error) {
	server, err := j.serverAddress(ctx)
	if err != nil {
		return "", err
	}
	if err := j.awaitHandshake(ctx, server); err != nil {
		return "", err
	}

	j.sink.Waiting(&fault.Error{
		What: "no answer from k3s at " + j.access.server.Host,
		Fix:  "the handshake worked; allow that TCP port on the server's end of the tunnel",
	})
	// The probe runs beside the requests, since a path that drops large packets stalls those.
	group, groupCtx := errgroup.WithContext(ctx)
	proven := make(chan struct{})
	group.Go(func() error { return j.checkPath(groupCtx, server, proven) })
	group.Go(func() (err error) {
		defer close(proven)
		j.cluster, err = j.preflight().Run(groupCtx)
		if err != nil && fault.From(err).Code == fault.TokenRejected && j.config.enrols() {
			// A joined node's token is long gone when it finds that its Node is too.
			if err = j.askHub(groupCtx, true); err == nil {
				j.cluster, err = j.preflight().Run(groupCtx)
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return "", err
	}

	if j.cluster.Version == (k3sinstall.Version{}) && j.enrolled.Lease != nil {
		j.cluster.Version, _ = k3sinstall.ParseVersion(j.enrolled.Lease.K3sVersion) // The hub may not know it either.
	}
	proof := "token"
	if j.cluster.Registered {
		proof = "kubelet certificate"
		if err := j.identity.meet(j.cluster.ProviderID); err != nil {
			return "", err
		}
	}
	summary := fmt.Sprintf("handshake with %s, %d-byte packets, CA, %s", j.link.Endpoint, j.link.MTU, proof)
	if j.cluster.Version != (k3sinstall.Version{}) {
		summary += ", server " + j.cluster.Version.String()
	}
	return summary, j.checkSkew(ctx)
}

func (j *join) serverAddress(ctx context.Context) (netip.Addr, error) {
	host := j.access.server.Hostname()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return netip.Addr{}, &fault.Error{What: "cannot resolve the server " + host, Why: err.Error(), Fix: "give the server's address on the tunnel"}
	}
	addr := addrs[0].Unmap()
	if err := checkServerAddress(j.access.tunnel, addr); err != nil {
		return addr, &fault.Error{Kind: fault.Final, What: fmt.Sprintf("the server %s is not on the tunnel", host), Why: err.Error()}
	}
	if routes, err := netlink.RouteGet(addr.AsSlice()); err != nil || routes[0].LinkIndex != j.link.Index {
		return addr, &fault.Error{
			What: fmt.Sprintf("packets for the server %s are not routed into %s", addr, j.config.link),
			Fix:  "remove Table from wg-config or add the route yourself, and see: ip route get " + addr.String(),
		}
	}
	return addr, nil
}

func (j *join) awaitHandshake(ctx context.Context, server netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	told := false
	backoff := retry.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}
	return backoff.Until(ctx, func() (done bool, err error) {
		if j.link, err = wireguard.Inspect(j.config.link, server); err != nil || j.link.Alive(time.Now()) {
			return true, err
		}
		err = noHandshake(j.link, j.enrolled.answered)
		if !told {
			told = true
			j.sink.Waiting(err)
			pathprobe.Nudge(server)
		}
		return false, err
	})
}

func noHandshake(link wireguard.Status, justEnrolled bool) error {
	if justEnrolled {
		return &fault.Error{
			What: fmt.Sprintf("no handshake with %s", link.Endpoint),
			Why:  "enrolment over TCP worked, so UDP is probably blocked",
			Fix:  fmt.Sprintf("allow UDP %d inbound at the VPS and its provider", link.Endpoint.Port()),
		}
	}
	if !link.Endpoint.IsValid() {
		return &fault.Error{
			What: "no handshake with the server",
			Why:  "its [Peer] has no Endpoint, so this machine can only wait to be called",
			Fix:  "add Endpoint = <server's public address>:<port> to wg-config",
		}
	}
	return &fault.Error{
		What: fmt.Sprintf("no handshake with %s", link.Endpoint),
		Why:  "UDP is blocked on the way, or one end does not have the other's key",
		Fix:  fmt.Sprintf("allow UDP %d inbound at the server and its provider, and check that `wg show` there lists the peer %s", link.Endpoint.Port(), link.PublicKey),
	}
}

// checkPath passes a server that answers no echo: the TLS handshake has full-size packets too.
func (j *join) checkPath(ctx context.Context, server netip.Addr, proven <-chan struct{}) error {
	largest, err := pathprobe.Largest(ctx, server, j.link.MTU, proven)
	if err != nil && ctx.Err() == nil {
		j.sink.Warn("cannot probe the path's MTU: %v", err)
	}
	if largest == 0 || largest == j.link.MTU {
		return nil
	}
	failure := &fault.Error{
		Kind: fault.Final,
		What: fmt.Sprintf("the path to %s drops full-size packets: the tunnel's MTU of %d is too large", j.link.Endpoint, j.link.MTU),
		Why:  fmt.Sprintf("the largest that came back had %d bytes; pods would hang on large replies", largest),
		Fix:  fmt.Sprintf("set wg-mtu: %d here, and the same MTU on the server's end", largest),
	}
	if j.link.Foreign {
		failure.Fix = fmt.Sprintf("set MTU = %d in the wg-quick file at both ends, and restart the links", largest)
	}
	return failure
}

// checkSkew only warns a node that has joined: keeping it out at a reboot would make things worse.
func (j *join) checkSkew(ctx context.Context) error {
	if !j.machine.hasBinary || j.cluster.Version == (k3sinstall.Version{}) {
		return nil
	}
	installed, err := k3sinstall.InstalledVersion(ctx, j.root.at(j.machine.binary))
	if err == nil {
		err = installed.CheckSkew(j.cluster.Version)
	}
	if err != nil && (j.cluster.Registered || !j.config.startK3s) {
		j.sink.Warn("%v", err)
		return nil
	}
	return err
}
