package leave

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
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
	drain    func(context.Context, protocol.Notice) (pass, error)
	log      progress.Sink
	rejoin   func(why string)

	// The rest belongs to the goroutine of run.
	settings spec.Settings
	joined   bool
	// pending is the notice that stands. Its Deadline is when disruption budgets stop holding, or zero for never.
	pending cloud.Notice
	// settled says that the cluster has done all that pending asks for.
	settled    bool
	pollErrors progress.Repeats
	passes     progress.Repeats
}

// WatchNotices watches from the first call of Follow until ctx ends. It calls rejoin when a notice is over.
func WatchNotices(ctx context.Context, root host.Root, hubs *hubclient.Client, log progress.Sink,
	rejoin func(why string)) *Notices {
	n := &Notices{
		attempts: make(chan spec.Settings, 1),
		joins:    make(chan struct{}, 1),
		root:     root,
		drain:    drainer{root: root, hubs: hubs}.once,
		log:      log,
		rejoin:   rejoin,
	}
	go n.run(ctx)
	return n
}

// Follow takes the settings of an attempt that has begun. It never waits.
func (n *Notices) Follow(cfg spec.Settings) { replace(n.attempts, cfg) }

// Joined says that the last attempt has succeeded. It never waits.
func (n *Notices) Joined() { replace(n.joins, struct{}{}) }

// replace leaves only the latest value in a channel that has room for one, and one sender at a time.
func replace[T any](slot chan T, value T) {
	select {
	case <-slot:
	default:
	}
	slot <- value
}

func (n *Notices) run(ctx context.Context) {
	provider := cloud.None()
	defer func() { provider.Close() }()
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()

	for {
		joins := n.joins
		if len(n.attempts) > 0 { // An attempt's beginning must be taken before its success.
			joins = nil
		}
		select {
		case <-ctx.Done():
			return
		case cfg := <-n.attempts:
			provider.Close()
			provider = sources.Provider(cfg)
			n.settings = cfg
			n.joined = false
			n.settled = false
			continue // A boot has better things to do just now than to poll.
		case <-joins:
			n.joined = true
			n.settled = false // The lease, or the Node, may be new.
		case <-ticker.C:
		}

		notice, err := provider.Notice(ctx)
		n.pollErrors.TellError(ctx, err, func(text string) { n.log.Warn("cannot watch for notices: %s", text) })
		if n.take(withDeadline(notice, n.settings, time.Now()), err == nil) {
			n.tell(ctx)
		}
	}
}

// withDeadline returns a notice as the settings take it.
func withDeadline(notice cloud.Notice, cfg spec.Settings, now time.Time) cloud.Notice {
	if notice.Kind == protocol.Rebalance && !cfg.DrainOnRebalance {
		return cloud.Notice{}
	}
	forces := notice.Kind == protocol.Stop || notice.Kind == protocol.Terminate
	if forces && notice.Deadline.IsZero() {
		notice.Deadline = now.Add(cfg.DrainTimeout)
	}
	return notice
}

// take updates pending, and reports whether pending is known to stand. Unless the read was complete, next is only the
// most severe notice that could be read.
func (n *Notices) take(next cloud.Notice, complete bool) bool {
	hasPending := n.pending.Kind != ""
	if !complete && !next.Kind.Final() && (hasPending || next.Kind == "") {
		return hasPending // The part that could not be read may be the notice that stands.
	}

	if next.Kind == n.pending.Kind {
		if next.Deadline.Before(n.pending.Deadline) {
			n.pending.Deadline = next.Deadline
		}
		return true
	}
	n.pending = next
	n.settled = false
	if next.Kind == "" {
		n.joined = false
		n.rejoin("the notice is over") // A hibernation may have changed the public IP.
	}
	return true
}

// tell makes one pass of the pending notice's drain, or with no notice lifts the last one.
func (n *Notices) tell(ctx context.Context) {
	wasLeaving := n.root.Has(state.LeavingFile)
	if wasLeaving && disk.Locked(n.root.At(host.EditLock)) { // `down` is still at work.
		return
	}
	if n.settled && !wasLeaving {
		return
	}
	if n.pending.Kind == "" && !n.joined { // A node takes pods again only once it has joined.
		return
	}

	deadline := n.pending.Deadline
	expired := !deadline.IsZero() && time.Now().After(deadline)
	result, err := n.drain(ctx, protocol.Notice{Kind: n.pending.Kind, Expired: expired})
	heard := err == nil && !result.hubMissed
	if wasLeaving && heard { // The notice of `down` has been lifted, or has given way to the cloud's.
		n.log.Warn("`wgjoin down` was cut short, so this machine stays in the cluster")
		_ = disk.Remove(n.root.At(state.LeavingFile)) // If the file stays, the next pass does the same.
	}
	// Until the join has ended, a Node may yet appear that must be cordoned.
	n.settled = n.joined && heard && result.left == (protocol.Remaining{})

	if n.pending.Kind == "" || ctx.Err() != nil {
		n.passes = progress.Repeats{}
		return
	}
	n.logPass(result.left, err)
}

func (n *Notices) logPass(left protocol.Remaining, err error) {
	kind := n.pending.Kind
	if err != nil {
		n.passes.Tell(fmt.Sprintf("%s: cannot drain: %v", kind, err), func(text string) { n.log.Warn("%s", text) })
		return
	}

	line := fmt.Sprintf("%s: cordoned; %s", kind, left)
	if !n.joined && left == (protocol.Remaining{}) {
		line = string(kind) + ": no pod may run here"
	}
	n.passes.Tell(line, func(text string) { n.log.Changed(text) })
}
