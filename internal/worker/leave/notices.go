package leave

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// pollEvery is what AWS advises.
const pollEvery = 5 * time.Second

// outcome is how an attempt that had sound settings ended.
type outcome struct {
	settings spec.Settings
	joined   bool
}

// Notices passes the cloud's notices on to the cluster, and lifts them once the node is back.
type Notices struct {
	outcomes chan outcome
	root     host.Root
	log      progress.Sink
	rejoin   func(why string)

	outcome
	// pending stands, and its Deadline is when disruption budgets stop holding, or zero for never.
	pending cloud.Notice
	// settled says that the cluster has done all that pending asks for.
	settled       bool
	polls, passes progress.Repeats
}

// WatchNotices watches from the first call of Follow until ctx ends. It calls rejoin when a notice is over.
func WatchNotices(ctx context.Context, root host.Root, log progress.Sink, rejoin func(why string)) *Notices {
	n := &Notices{outcomes: make(chan outcome, 1), root: root, log: log, rejoin: rejoin}
	go n.run(ctx)
	return n
}

// Follow takes the settings of an attempt that has ended. It never waits.
func (n *Notices) Follow(cfg spec.Settings, joined bool) {
	select {
	case <-n.outcomes: // Only the latest matters.
	default:
	}
	n.outcomes <- outcome{cfg, joined}
}

func (n *Notices) run(ctx context.Context) {
	provider := cloud.None()
	for ticks := time.Tick(pollEvery); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case n.outcome = <-n.outcomes:
			provider.Close()
			provider, n.settled = sources.Provider(n.settings), false // The lease, or the Node, may be new.
		case <-ticks:
		}
		if ctx.Err() == nil && n.poll(ctx, provider) {
			n.tell(ctx)
		}
	}
	provider.Close()
}

// withDeadline returns a notice as the settings take it.
func withDeadline(notice cloud.Notice, cfg spec.Settings, now time.Time) cloud.Notice {
	if notice.Kind == protocol.Rebalance && !cfg.DrainOnRebalance {
		return cloud.Notice{}
	} else if notice.Kind == protocol.Stop || notice.Kind == protocol.Terminate {
		notice.Deadline = cmp.Or(notice.Deadline, now.Add(cfg.DrainTimeout))
	}
	return notice
}

// poll reports whether pending is known to stand.
func (n *Notices) poll(ctx context.Context, provider cloud.Provider) bool {
	next, err := provider.Notice(ctx)
	n.polls.Trouble(ctx, err, func(text string) { n.log.Warn("cannot watch for notices: %s", text) })
	switch next = withDeadline(next, n.settings, time.Now()); {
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
	if n.settled || kind == "" && !n.joined {
		return
	}
	notice := protocol.Notice{Kind: kind, Expired: !deadline.IsZero() && time.Now().After(deadline)}
	left, unheard, err := drainOnce(ctx, n.root, notice)
	switch n.settled = err == nil && !unheard && left == (protocol.Remaining{}); {
	case kind == "" || ctx.Err() != nil:
		n.passes = progress.Repeats{}
	case err != nil:
		n.passes.Tell(fmt.Sprintf("%s: cannot drain: %v", kind, err), func(text string) { n.log.Warn("%s", text) })
	default:
		n.passes.Tell(fmt.Sprintf("%s: cordoned; %s", kind, left), func(text string) { n.log.Changed(text) })
	}
}
