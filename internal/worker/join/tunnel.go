package join

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// handshakeLimit is how long one attempt waits before it gives its verdict.
	handshakeLimit = 30 * time.Second
	// WireGuard repeats a lost handshake after 5 s. We start another after 1, 2 and 4 s.
	firstRedial = time.Second
	lastRedial  = 4 * firstRedial
)

// bringUp gives the machine its link.
func bringUp(ctx context.Context, s spec.Spec, net *network.Network, sink progress.Sink) error {
	if err := applyAccess(ctx, s, net, sink); err != nil {
		return err
	}
	link, err := wireguard.Inspect(s.Interface, netip.Addr{})
	return done(sink, network.Describe(s, link), err)
}

func applyAccess(ctx context.Context, s spec.Spec, net *network.Network, sink progress.Sink) error {
	if err := net.BringUp(ctx, s, sink); err != nil || s.StartK3s {
		return err
	}
	// Whoever runs k3s may want the install env while the server is away, and may start k3s from then on.
	if err := net.ClosePorts(ctx, s, sink); err != nil {
		return err
	}
	return writeEnv(ctx, s, sink)
}

// awaitHandshake returns once the server, or any of several hubs, is known to answer. The lease is as it is by then.
func awaitHandshake(ctx context.Context, s spec.Spec, retrying bool, hub *hubSession, net *network.Network,
	sink progress.Sink) (spec.Access, network.Path, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	path, err := network.FindPath(ctx, s)
	if err == nil && s.Access.Hubs() != nil {
		path.Status, err = path.Inspect(s.Interface)
	}
	for before, began, redialAt := int64(-1), time.Now(), firstRedial; err == nil; {
		// After a failure, a session that has yet to run out proves nothing.
		recent := !retrying || time.Since(path.Handshake).Abs() < firstRedial
		if path.Alive(time.Now()) && recent || before >= 0 && path.Received > before {
			break
		}
		failure := network.NoHandshake(path.Status, s.Access.Confirmed)
		if before < 0 {
			sink.Waiting(failure)
			path.Knock()
		}
		before = path.Received
		if time.Since(began) > redialAt && redialAt <= lastRedial {
			s.Access, path, err = redial(ctx, s, redialAt == firstRedial, hub, net, sink)
			if err != nil {
				break
			}
			before, redialAt = -1, 2*redialAt
		}
		// Each look takes about a millisecond of CPU. Looking this often costs at most a tenth more time.
		if !retry.Sleep(ctx, min(time.Millisecond+time.Since(began)/10, time.Second)) {
			return s.Access, path, failure
		}
		path.Status, err = path.Inspect(s.Interface)
	}
	return s.Access, path, err
}

// redial starts a new handshake. The first time, it asks the hub too, which may have reaped a lease that we had saved.
func redial(ctx context.Context, s spec.Spec, first bool, hub *hubSession, net *network.Network, sink progress.Sink) (
	_ spec.Access, path network.Path, err error) {
	if first && s.Enrols() && !hub.forgotten {
		s.Access, err = hub.refresh(ctx, s, protocol.Request{Stalled: true}, sink)
		if err == nil {
			err = applyAccess(ctx, s, net, sink)
		}
	}
	if err == nil {
		path, err = network.FindPath(ctx, s)
	}
	if err == nil {
		err = net.Redial(ctx, path, sink)
	}
	return s.Access, path, err
}
