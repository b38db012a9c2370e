// Package leave takes a worker out of service: on its cloud's notice, or for good with `wgjoin down`.
package leave

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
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
	// passLimit keeps a server that is gone from holding a drain, or `down`, up.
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
		hubErr = state.CallHub(ctx, root, func(ctx context.Context, hub *protocol.Client) (err error) {
			left, err = protocol.NoticeRoute.Post(ctx, hub, notice)
			return err
		})
		if hubErr == nil || forgotten(hubErr) {
			return left, false, nil
		}
		if fault.Has(hubErr, protocol.RunsElsewhere) {
			return left, false, hubErr
		}
	}
	left, err := drainSelf(ctx, root, node, notice)
	if err != nil && !fault.Has(err, protocol.RunsElsewhere) {
		err = cmp.Or(hubErr, err)
	}
	return left, hubErr != nil, err
}

func drainSelf(ctx context.Context, root host.Root, saved state.Node, notice protocol.Notice) (
	none protocol.Remaining, _ error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	reader, err := saved.Reader(root)
	if err != nil {
		return none, err
	}
	defer reader.Close()
	_, err = reader.Client()
	if err != nil && k3s.ContainersRun() { // k3s is just fetching a new one.
		return none, err
	}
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
	case node.Ready && node.ReportedByAnother(notice.BootID):
		return none, protocol.ErrRunsElsewhere
	default:
		client, _ := reader.Client() // It has just been used.
		return client.Nodes().Drain(ctx, node, string(notice.Kind), notice.Expired)
	}
}

// drainToLeave returns once the pods are gone, or the time for that is over. It fails if the
// Node turns out to be another machine's, or if ctx ends; it then takes its notice back.
func drainToLeave(ctx context.Context, root host.Root, budgetsHold time.Duration, sink progress.Sink) error {
	var repeats progress.Repeats
	tell := func(text string) { repeats.Tell("drain: "+text, sink.Note) }
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for began := time.Now(); ; {
		notice := protocol.Notice{Kind: protocol.Down, Expired: time.Since(began) >= budgetsHold, BootID: k3s.BootID()}
		left, _, err := drainOnce(ctx, root, notice)
		inUse := k3s.Runs(k3s.RoleAgent) || k3s.ContainersRun()
		switch {
		case ctx.Err() != nil:
		case fault.Has(err, protocol.RunsElsewhere):
			return err
		case err != nil && (notice.Expired || !inUse):
			sink.Warn("the pods are not drained: %v", err)
			return nil
		case err != nil: // Not knowing of a budget is no leave to break it.
			failure := fault.From(err)
			tell(strings.TrimSuffix(failure.What+": "+failure.Why, ": ") + "; trying until --drain-timeout")
		case left.Held == 0 && (left.Stopping == 0 || !inUse):
			return nil
		case time.Since(began) > budgetsHold+stopGrace:
			sink.Warn("the drain has timed out; %s", left)
			return nil
		default:
			tell(left.String())
		}
		if !backoff.Wait(ctx) {
			return takeBack(context.WithoutCancel(ctx), root)
		}
	}
}

// takeBack lifts the notice of a `down` that was interrupted. If that fails, the service tries again.
func takeBack(ctx context.Context, root host.Root) error {
	_, unheard, err := drainOnce(ctx, root, protocol.Notice{})
	if err == nil && !unheard {
		err = disk.Remove(root.At(state.LeavingFile))
	}
	return errors.Join(errors.New("interrupted while it drained, so this machine stays in the cluster"), err)
}

// forgotten reports whether a refusal says that the hub holds no lease for this machine.
func forgotten(refusal error) bool { return fault.Has(refusal, protocol.UnknownKey, protocol.Removed) }
