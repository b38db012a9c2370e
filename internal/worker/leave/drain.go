// Package leave takes a worker out of service: on its cloud's notice, or for good with `wgjoin down`.
package leave

import (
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
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// passLimit keeps a server that is gone from holding a drain, or `down`, up.
	passLimit = 5 * time.Second
	// stopGrace is Kubernetes' default time for a pod to shut down.
	stopGrace = 30 * time.Second
)

// drainer drains this machine's Node, or takes a drain back.
type drainer struct {
	root host.Root
	hubs *hubclient.Client
}

// pass is the outcome of one pass of a drain.
type pass struct {
	left protocol.Remaining
	// hubMissed says that the hub was away, and so has yet to hear of the notice.
	hubMissed bool
}

// once has the hub make one pass. Without a hub, or while the hub is away, the node does so with the kubelet's rights.
func (d drainer) once(ctx context.Context, notice protocol.Notice) (pass, error) {
	saved, err := state.ReadNode(d.root)
	if err != nil {
		return pass{}, err
	}
	if saved.Hub == "" {
		left, err := d.withoutHub(ctx, saved, notice)
		return pass{left: left}, err
	}

	left, hubErr := hubclient.Post(ctx, d.hubs, protocol.NoticeRoute, notice)
	if hubErr == nil || hasNoLease(hubErr) || errors.Is(hubErr, hubclient.ErrNotEnrolled) {
		return pass{left: left}, nil
	}
	if fault.Has(hubErr, protocol.RunsElsewhere) {
		return pass{}, hubErr
	}

	left, err = d.withoutHub(ctx, saved, notice)
	if err != nil && !fault.Has(err, protocol.RunsElsewhere) {
		err = hubErr // The hub's absence is the first cause.
	}
	return pass{left: left, hubMissed: true}, err
}

func (d drainer) withoutHub(ctx context.Context, saved state.Node, notice protocol.Notice) (
	protocol.Remaining, error) {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	reader, err := sources.NodeReader(d.root, saved)
	if err != nil {
		return protocol.Remaining{}, err
	}
	defer reader.Close()

	_, err = reader.Client()
	// With no certificate and no container, k3s has not joined. With containers, it is just fetching a new one.
	if errors.Is(err, k3s.ErrNoCertificate) && !k3s.ContainersRun() {
		return protocol.Remaining{}, nil
	}
	if err != nil {
		return protocol.Remaining{}, err
	}
	if link, err := wireguard.Inspect(saved.Interface, netip.Addr{}); !link.Running {
		return protocol.Remaining{}, errors.Join(err, fmt.Errorf("%s is not up", saved.Interface))
	}

	node, err := reader.Read(ctx)
	if errors.Is(err, k3s.ErrNoNode) {
		return protocol.Remaining{}, nil
	}
	if err != nil {
		return protocol.Remaining{}, err
	}
	if node.Ready && node.ReportedByAnother(notice.BootID) {
		return protocol.Remaining{}, protocol.ErrRunsElsewhere
	}
	client, _ := reader.Client() // Read has just used the client.
	return client.Nodes().Drain(ctx, node, string(notice.Kind), notice.Expired)
}

// toLeave returns once the pods are gone, or the time for that is over. It fails if the
// Node turns out to be another machine's, or if ctx ends; it then takes its notice back.
func (d drainer) toLeave(ctx context.Context, budgetsHold time.Duration, sink progress.Sink) error {
	var told progress.Repeats
	began := time.Now()
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for {
		expired := time.Since(began) >= budgetsHold
		result, err := d.once(ctx, protocol.Notice{Kind: protocol.Down, Expired: expired, BootID: k3s.BootID()})
		if ctx.Err() != nil {
			break
		}
		if fault.Has(err, protocol.RunsElsewhere) {
			return err
		}

		stands := drainState{
			left:    result.left,
			err:     err,
			expired: expired,
			overdue: time.Since(began) > budgetsHold+stopGrace,
			inUse:   k3s.Runs(k3s.RoleAgent) || k3s.ContainersRun(),
		}
		over, text := stands.judge()
		if over {
			if text != "" {
				sink.Warn("%s", text)
			}
			return nil
		}
		told.Tell("drain: "+text, sink.Note)
		if !backoff.Wait(ctx) {
			break
		}
	}
	return d.takeBack(context.WithoutCancel(ctx))
}

// drainState is how the drain of a `down` stands after a pass.
type drainState struct {
	left protocol.Remaining
	err  error
	// expired says that disruption budgets no longer hold, and overdue that the pods' time to stop is over too.
	expired bool
	overdue bool
	// inUse says that k3s or a container runs here.
	inUse bool
}

// judge reports whether the drain is over. The text says what is left, and is "" after a drain that is complete.
func (s drainState) judge() (over bool, text string) {
	switch {
	case s.err != nil && (s.expired || !s.inUse):
		return true, fmt.Sprintf("the pods are not drained: %v", s.err)
	case s.err != nil: // If the disruption budgets cannot be read, assume that they forbid the eviction.
		failure := fault.From(s.err)
		return false, strings.TrimSuffix(failure.What+": "+failure.Why, ": ") + "; trying until --drain-timeout"
	case s.left.Held == 0 && (s.left.Stopping == 0 || !s.inUse):
		return true, ""
	case s.overdue:
		return true, "the drain has timed out; " + s.left.String()
	default:
		return false, s.left.String()
	}
}

// takeBack lifts the notice of a `down` that was interrupted. If that fails, the service tries again.
func (d drainer) takeBack(ctx context.Context) error {
	interrupted := errors.New("interrupted while it drained, so this machine stays in the cluster")
	result, err := d.once(ctx, protocol.Notice{})
	if err != nil || result.hubMissed {
		return errors.Join(interrupted, err)
	}
	return errors.Join(interrupted, disk.Remove(d.root.At(state.LeavingFile)))
}

// hasNoLease reports whether a refusal says that the hub holds no lease for this machine.
func hasNoLease(refusal error) bool { return fault.Has(refusal, protocol.UnknownKey, protocol.Removed) }
