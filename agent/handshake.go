package agent

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// handshakeLimit is how long one attempt waits before it gives its verdict.
	handshakeLimit = 30 * time.Second
	// WireGuard repeats a lost handshake after 5 s. We start another after firstRedial, and after twice and four times that.
	firstRedial = time.Second
	lastRedial  = 4 * firstRedial
)

// awaitHandshake returns once the server is known to answer.
func (j *join) awaitHandshake(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	if err := j.findServer(ctx); err != nil {
		return err
	}
	received, began, redialAt := int64(-1), time.Now(), firstRedial
	for {
		var err error
		if j.link, err = wireguard.Inspect(j.config.link, j.serverIP); err != nil {
			return err
		}
		// After a failure, a session that has yet to run out proves nothing.
		if j.link.Alive(time.Now()) && (!j.retrying || time.Since(j.link.Handshake).Abs() < firstRedial) || received >= 0 && j.link.Received > received {
			return nil
		}
		failure := noHandshake(j.link, j.enrolled.answered)
		if received < 0 {
			j.sink.Waiting(failure)
			pathprobe.Knock(j.serverIP)
		}
		received = j.link.Received
		if time.Since(began) > redialAt && redialAt <= lastRedial {
			if err := j.redial(ctx, redialAt == firstRedial); err != nil {
				return err
			}
			received, redialAt = -1, 2*redialAt
		}
		// Looking this often costs at most a twentieth more time.
		if !retry.Sleep(ctx, min(time.Millisecond+time.Since(began)/20, 100*time.Millisecond)) {
			return failure
		}
	}
}

// redial starts a new handshake. The first time, it asks the hub too, which may have reaped a lease that we had saved.
func (j *join) redial(ctx context.Context, first bool) error {
	if first && j.config.enrols() && !j.enrolled.fresh {
		j.enrolled.stalled = true
		if err := j.refreshLease(ctx); err != nil {
			return err
		}
		if _, err := j.tunnelStep(ctx); err != nil {
			return err
		}
		if err := j.findServer(ctx); err != nil {
			return err
		}
	}
	return j.network.redial(ctx, j.serverIP, j.sink)
}

// findServer sets serverIP, and checks that packets for it go into the tunnel.
func (j *join) findServer(ctx context.Context) error {
	host := j.access.server.Hostname()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return &fault.Error{What: "cannot resolve the server " + host, Why: err.Error(), Fix: "give the server's address on the tunnel"}
	}
	addr := addrs[0].Unmap()
	if err := checkServerAddress(j.access.tunnel, addr); err != nil {
		return &fault.Error{Kind: fault.Final, What: fmt.Sprintf("the server %s is not on the tunnel", host), Why: err.Error()}
	}
	if routes, err := netlink.RouteGet(addr.AsSlice()); err != nil || routes[0].LinkIndex != j.link.Index {
		return &fault.Error{
			What: fmt.Sprintf("packets for the server %s are not routed into %s", addr, j.config.link),
			Fix:  "remove Table from wg-config or add the route yourself, and see: ip route get " + addr.String(),
		}
	}
	j.serverIP = addr
	return nil
}

func noHandshake(link wireguard.Status, hubAnswers bool) *fault.Error {
	if hubAnswers {
		return &fault.Error{
			What: fmt.Sprintf("no handshake with %s", link.Endpoint),
			Why:  "the hub answers over TCP, so UDP is probably blocked",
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
