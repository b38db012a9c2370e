package leave

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// pollEvery is what AWS advises.
const pollEvery = 5 * time.Second

// Notices passes the cloud's notices on to the cluster, and lifts them once the node is back.
type Notices struct {
	attempts chan spec.Settings
	joins    chan struct{}
	root     host.Root
	log      progress.Sink
	rejoin   func(why string)

	settings spec.Settings
	joined   bool
	// pending stands, and its Deadline is when disruption budgets stop holding, or zero for never.
	pending cloud.Notice
	// settled says that the cluster has done all that pending asks for.
	settled       bool
	polls, passes progress.Repeats
}

// WatchNotices watches from the first call of Follow until ctx ends. It calls rejoin when a notice is over.
func WatchNotices(ctx context.Context, root host.Root, log progress.Sink, rejoin func(why string)) *Notices {
	n := &Notices{root: root, log: log, rejoin: rejoin}
	n.attempts, n.joins = make(chan spec.Settings, 1), make(chan struct{}, 1)
	go n.run(ctx)
	return n
}

// Follow takes the settings of an attempt that has begun. It never waits.
func (n *Notices) Follow(cfg spec.Settings) { replace(n.attempts, cfg) }

// Joined says that this attempt has succeeded. It never waits.
func (n *Notices) Joined() { replace(n.joins, struct{}{}) }

func replace[T any](slot chan T, value T) {
	select {
	case <-slot: // Only the latest matters.
	default:
	}
	slot <- value
}

func (n *Notices) run(ctx context.Context) {
	provider := cloud.None()
	defer func() { provider.Close() }()
	for ticks := time.Tick(pollEvery); ; {
		joins := n.joins
		if len(n.attempts) > 0 { // Its beginning comes before its success.
			joins = nil
		}
		select {
		case <-ctx.Done():
			return
		case n.settings = <-n.attempts:
			provider.Close()
			provider, n.joined, n.settled = sources.Provider(n.settings), false, false
			continue // A boot has better things to do just now.
		case <-joins:
			n.joined, n.settled = true, false // The lease, or the Node, may be new.
		case <-ticks:
		}
		if n.poll(ctx, provider) {
			n.tell(ctx)
		}
	}
}

// withDeadline returns a notice as the settings take it.
func withDeadline(notice cloud.Notice, cfg spec.Settings, now time.Time) cloud.Notice {
	if notice.Kind == protocol.Rebalance && !cfg.DrainOnRebalance {
		return cloud.Notice{}
	}
	if notice.Kind == protocol.Stop || notice.Kind == protocol.Terminate {
		notice.Deadline = cmp.Or(notice.Deadline, now.Add(cfg.DrainTimeout))
	}
	return notice
}

// poll reports whether pending is known to stand.
func (n *Notices) poll(ctx context.Context, provider cloud.Provider) bool {
	next, err := provider.Notice(ctx)
	n.polls.Trouble(ctx, err, func(text string) { n.log.Warn("cannot watch for notices: %s", text) })
	next = withDeadline(next, n.settings, time.Now())
	switch {
	case err != nil && !next.Kind.Final() && (next.Kind == "" || n.pending.Kind != ""):
		return n.pending.Kind != "" // What could not be read may be what stands.
	case next.Kind == n.pending.Kind:
		if next.Deadline.Before(n.pending.Deadline) {
			n.pending.Deadline = next.Deadline
		}
	case next.Kind == "":
		n.pending, n.settled, n.joined = next, false, false
		n.rejoin("the notice is over") // A hibernation may have changed the public IP.
	default:
		n.pending, n.settled = next, false
	}
	return true
}

func (n *Notices) tell(ctx context.Context) {
	kind, deadline := n.pending.Kind, n.pending.Deadline
	leaving := n.root.Has(state.LeavingFile)
	if n.settled && !leaving || kind == "" && !n.joined || leaving && disk.Locked(n.root.At(host.EditLock)) {
		return
	}
	notice := protocol.Notice{Kind: kind, Expired: !deadline.IsZero() && time.Now().After(deadline)}
	left, unheard, err := drainOnce(ctx, n.root, notice)
	if leaving && err == nil && !unheard { // Its notice has been lifted, or has given way to the cloud's.
		n.log.Warn("`wgjoin down` was cut short, so this machine stays in the cluster")
		_ = disk.Remove(n.root.At(state.LeavingFile)) // If it stays, the next pass does the same.
	}
	// Until the join has ended, a Node may yet appear that must be cordoned.
	n.settled = n.joined && err == nil && !unheard && left == (protocol.Remaining{})
	switch {
	case kind == "" || ctx.Err() != nil:
		n.passes = progress.Repeats{}
	case err != nil:
		n.passes.Tell(fmt.Sprintf("%s: cannot drain: %v", kind, err), func(text string) { n.log.Warn("%s", text) })
	case !n.joined && left == (protocol.Remaining{}):
		n.passes.Tell(string(kind)+": no pod may run here", func(text string) { n.log.Changed(text) })
	default:
		n.passes.Tell(fmt.Sprintf("%s: cordoned; %s", kind, left), func(text string) { n.log.Changed(text) })
	}
}
