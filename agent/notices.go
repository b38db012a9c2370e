package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// pollEvery is what AWS advises.
	pollEvery = 5 * time.Second
	// spotWarning is how long before an interruption its notice comes.
	spotWarning = 2 * time.Minute
)

// pending is the notice that stands.
type pending struct {
	kind protocol.NoticeKind
	// deadline is when disruption budgets stop holding. Zero is never.
	deadline time.Time
}

// pendingOf returns the gravest of the notices.
func pendingOf(n imds.Notices, cfg *config, now time.Time) pending {
	var p pending
	switch {
	case n.Spot != nil:
		p = pending{protocol.Stop, now.Add(spotWarning)}
		// A time that makes no sense says that our clock is wrong, and is no reason to break a budget.
		if left := n.Spot.Time.Sub(now); left.Abs() <= spotWarning {
			p.deadline = now.Add(left)
		}
	case n.Lifecycle.Terminating() || n.Lifecycle.Warmed():
		p = pending{protocol.Stop, now.Add(cfg.drainTimeout)}
	case n.Rebalance && cfg.drainOnRebalance:
		p.kind = protocol.Rebalance
	}
	if n.Lifecycle.Terminating() || n.Spot != nil && n.Spot.Terminates {
		p.kind = protocol.Terminate
	}
	return p
}

// outcome is how an attempt that had sound settings ended.
type outcome struct {
	config *config
	joined bool
}

// noticeWatch passes EC2's notices on to the cluster, and lifts them once the node is back.
type noticeWatch struct {
	root root
	log  progress.Sink
	// rejoin asks for a new attempt.
	rejoin func(why string)

	outcome
	pending pending
	// settled says that the cluster has done all that pending asks for.
	settled bool
	// These keep a lasting state from being told again and again.
	lastPoll, lastPass string
}

func (w *noticeWatch) run(ctx context.Context, outcomes <-chan outcome) {
	var poller *imds.Poller
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case w.outcome = <-outcomes:
			w.settled = false // The lease, or the Node, may be new.
			if poller != nil {
				poller.Close()
			}
			if poller = nil; w.config.instance != nil {
				poller = new(imds.NewPoller(w.config.imdsEndpoint))
			}
		case <-ticker.C:
		}
		if w.config != nil && (poller == nil || w.poll(ctx, *poller)) {
			w.tell(ctx)
		}
	}
}

// poll reports whether pending is known to stand.
func (w *noticeWatch) poll(ctx context.Context, poller imds.Poller) bool {
	notices, err := poller.Poll(ctx)
	next := pendingOf(notices, w.config, time.Now())
	trouble := ""
	if err != nil && ctx.Err() == nil {
		trouble = "cannot watch for notices: " + err.Error()
	}
	w.say(&w.lastPoll, progress.Warning, trouble)
	switch {
	case err != nil && !next.kind.Final() && (next.kind == "" || w.pending.kind != ""):
		return w.pending.kind != "" // What could not be read may be what stands.
	case next.kind == w.pending.kind:
		if next.deadline.Before(w.pending.deadline) {
			w.pending.deadline = next.deadline
		}
	case next.kind == "":
		w.pending, w.settled, w.joined = next, false, false
		w.rejoin("the notice is over") // A hibernation may have changed the public IP.
	default:
		w.pending, w.settled = next, false
	}
	return true
}

func (w *noticeWatch) tell(ctx context.Context) {
	kind, deadline := w.pending.kind, w.pending.deadline
	if w.settled || kind == "" && !w.joined {
		return
	}
	p, err := tellNotice(ctx, w.root, protocol.Notice{Kind: kind, Expired: !deadline.IsZero() && time.Now().After(deadline)})
	w.settled = err == nil && !p.unheard && p.remaining.Held+p.remaining.Stopping == 0
	switch {
	case ctx.Err() != nil:
	case kind == "":
		w.lastPass = ""
	case err != nil:
		w.say(&w.lastPass, progress.Warning, fmt.Sprintf("%s: cannot drain: %v", kind, err))
	default:
		w.say(&w.lastPass, progress.Changed, fmt.Sprintf("%s: cordoned; %s", kind, p.remaining))
	}
}

func (w *noticeWatch) say(last *string, kind progress.Kind, text string) {
	if text != *last && text != "" {
		w.log(progress.Event{Kind: kind, Text: text})
	}
	*last = text
}
