// Package leave takes a worker out of service: on its cloud's notice, or for good with `wgjoin down`.
package leave

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// passLimit keeps a hub or a server that is gone from holding a drain, or `down`, up.
	passLimit = 5 * time.Second
	// stopGrace is Kubernetes' default time for a pod to shut down.
	stopGrace = 30 * time.Second
)

// drainOnce has the hub drain this node or take it back. Without a hub, or while
// that is away, the node does so with the kubelet's rights; unheard says that the hub was away.
func drainOnce(ctx context.Context, root host.Root, notice protocol.Notice) (
	left protocol.Remaining, unheard bool, _ error) {
	node, _ := state.ReadNode(root) // Without state there is no Node to drain.
	var hubErr error
	if node.Hub != "" {
		hubErr = withHub(ctx, root, func(ctx context.Context, hub *protocol.Client) (err error) {
			left, err = protocol.NoticeRoute.Post(ctx, hub, notice)
			return err
		})
		if hubErr == nil || forgotten(hubErr) {
			return left, false, nil
		}
	}
	left, err := drainSelf(ctx, root, node, notice)
	if err != nil {
		err = cmp.Or(hubErr, err)
	}
	return left, hubErr != nil, err
}

func drainSelf(ctx context.Context, root host.Root, saved state.Node, notice protocol.Notice) (
	none protocol.Remaining, _ error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	server, err := url.Parse(saved.Server)
	if err != nil {
		return none, err
	}
	reader := k3s.NodeReader{Agent: saved.Agent(root), Server: server, Name: saved.Name}
	defer reader.Close()
	client, err := reader.Client()
	if err != nil {
		return none, nil //nolint:nilerr // k3s has not joined.
	}
	if link, err := wireguard.Inspect(saved.Interface, netip.Addr{}); !link.Running {
		return none, errors.Join(err, fmt.Errorf("%s is not up", saved.Interface))
	}
	switch node, err := reader.Read(ctx); {
	case errors.Is(err, k3s.ErrNoNode):
		return none, nil
	case err != nil:
		return none, err
	default:
		return client.Drain(ctx, node, string(notice.Kind), notice.Expired)
	}
}

// drainToLeave returns once the pods are gone, or cannot be made to go. It
// fails only if ctx ends, and then takes its notice back.
func drainToLeave(ctx context.Context, root host.Root, budgetsHold time.Duration, sink progress.Sink) error {
	var repeats progress.Repeats
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for began, k3sRuns := time.Now(), k3s.AgentRuns(); ; {
		notice := protocol.Notice{Kind: protocol.Down, Expired: time.Since(began) >= budgetsHold}
		switch left, _, err := drainOnce(ctx, root, notice); {
		case ctx.Err() != nil:
		case err != nil:
			sink.Warn("the pods are not drained: %s", fault.From(err).What)
			return nil
		case left.Held == 0 && (left.Stopping == 0 || !k3sRuns), time.Since(began) > budgetsHold+stopGrace:
			return nil
		default:
			repeats.Tell("drain: "+left.String(), func(text string) { sink.Changed(text) })
		}
		if !backoff.Wait(ctx) {
			_, _, err := drainOnce(context.WithoutCancel(ctx), root, protocol.Notice{})
			return errors.Join(errors.New("interrupted while it drained, so this machine stays in the cluster"), err)
		}
	}
}

// withHub makes one brief call with the keys on disk. Without keys it makes none, since no hub knows this machine.
func withHub(ctx context.Context, root host.Root, call func(context.Context, *protocol.Client) error) error {
	e, err := state.ReadEnrolment(root)
	if !e.Keys.Whole() {
		return err
	}
	client := protocol.NewClient(e.Hub, e.Fingerprints, e.Keys)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	return call(ctx, client)
}

// forgotten reports whether a refusal says that the hub holds no lease for this machine.
func forgotten(refusal error) bool { return fault.Has(refusal, protocol.UnknownKey, protocol.Removed) }
