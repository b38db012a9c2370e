package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// passLimit keeps a hub or a server that is gone from holding a drain, or `down`, up.
	passLimit = 5 * time.Second
	// stopGrace is Kubernetes' default time for a pod to shut down.
	stopGrace = 30 * time.Second
)

// pass is the outcome of telling of a notice once.
type pass struct {
	remaining protocol.Remaining
	// unheard says that the hub did not answer, and the node acted for itself.
	unheard bool
}

// tellNotice has the hub drain this node or take it back. Without a hub, or while that is away, the node does so with the kubelet's rights.
func tellNotice(ctx context.Context, r root, notice protocol.Notice) (p pass, err error) {
	node, _ := readState(r) // Without state there is no Node to drain.
	var hubErr error
	if node.Hub != "" {
		hubErr = withHub(ctx, r, func(ctx context.Context, client *protocol.Client) (err error) {
			p.remaining, err = client.Notice(ctx, notice)
			return err
		})
		if p.unheard = hubErr != nil && !forgottenBy(hubErr); !p.unheard {
			return p, nil
		}
	}
	if p.remaining, err = drainSelf(ctx, r, node, notice); err != nil && hubErr != nil {
		return p, hubErr
	}
	return p, err
}

func drainSelf(ctx context.Context, r root, node state, notice protocol.Notice) (none protocol.Remaining, err error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	server, err := url.Parse(node.Server)
	if err != nil {
		return none, err
	}
	reader := node.nodeReader(r, server)
	defer reader.close()
	if reader.connect() != nil {
		return none, nil // k3s has not joined.
	}
	if link, err := wireguard.Inspect(node.Interface, netip.Addr{}); !link.Running {
		return none, errors.Join(err, fmt.Errorf("%s is not up", node.Interface))
	}
	object, err := reader.read(ctx)
	switch {
	case errors.Is(err, errNoNode):
		return none, nil
	case err != nil:
		return none, err
	case notice.Kind == "":
		return none, reader.client.Uncordon(ctx, object)
	default:
		left, err := reader.client.Drain(ctx, object, string(notice.Kind), notice.Expired)
		return protocol.Remaining(left), err
	}
}

// drainToLeave returns once the pods are gone, or cannot be made to go. It fails only if ctx ends, and then takes its notice back.
func drainToLeave(ctx context.Context, r root, budgetsHold time.Duration, k3sRuns bool, sink progress.Sink) error {
	var told protocol.Remaining
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for began := time.Now(); ; {
		p, err := tellNotice(ctx, r, protocol.Notice{Kind: protocol.Down, Expired: time.Since(began) >= budgetsHold})
		switch left := p.remaining; {
		case ctx.Err() != nil:
		case err != nil:
			sink.Warn("the pods are not drained: %s", fault.From(err).What)
			return nil
		case left.Held == 0 && (left.Stopping == 0 || !k3sRuns), time.Since(began) > budgetsHold+stopGrace:
			return nil
		case left != told:
			told = left
			sink.Changed("drain: " + left.String())
		}
		if !backoff.Wait(ctx) {
			_, err := tellNotice(context.WithoutCancel(ctx), r, protocol.Notice{})
			return errors.Join(errors.New("interrupted while it drained, so this machine stays in the cluster"), err)
		}
	}
}

// withHub makes one brief call with the keys on disk. Without keys it makes none, since no hub knows this machine.
func withHub(ctx context.Context, r root, call func(context.Context, *protocol.Client) error) error {
	e, err := readEnrolment(r)
	if !e.Keys.Whole() {
		return err
	}
	client := protocol.NewClient(e.Hub, e.Fingerprints, e.Keys)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	return call(ctx, client)
}

// forgottenBy reports whether a refusal says that the hub holds no lease for this machine.
func forgottenBy(refusal error) bool {
	code := fault.From(refusal).Code
	return code == protocol.UnknownKey || code == protocol.Removed
}
