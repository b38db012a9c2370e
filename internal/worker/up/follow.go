package up

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/checks"
	"github.com/wgjoin/wgjoin/internal/worker/control"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/systemd"
)

// follow shows the service's join until it succeeds, fails in a way that waiting cannot mend, or ctx ends.
func follow(ctx context.Context, timeout time.Duration, units *host.Systemd, sink progress.Sink) *fault.Error {
	watcher := newWatcher(sink)
	backoff := retry.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		if err := control.Watch(ctx, units.Root, watcher.see); err == nil {
			break
		}
		if !backoff.Wait(ctx) {
			break
		}
		if err := startIfEnded(ctx, units); err != nil {
			return fault.From(err)
		}
	}
	return watcher.failure(errors.Is(ctx.Err(), context.DeadlineExceeded), timeout)
}

// startIfEnded starts a service again that began at boot, and ended for lack of settings just as `up` saved them.
func startIfEnded(ctx context.Context, units *host.Systemd) error {
	service, err := units.State(ctx, systemd.Service)
	hasEnded := err == nil && !service.Running() && !service.Queued // After an error, the next round looks again.
	if !hasEnded {
		return nil
	}
	if !systemd.Service.Enabled("") {
		return fault.New("wgjoin.service was stopped and disabled while it joined", "")
	}
	return units.Start(ctx, systemd.Service)
}

// watcher shows the events of a join, and keeps the one that would be the verdict if time ran out.
type watcher struct {
	sink progress.Sink
	last progress.Event
}

func newWatcher(sink progress.Sink) *watcher {
	silence := fault.New("wgjoin.service does not answer", "see: journalctl -u wgjoin")
	return &watcher{sink: sink, last: progress.Event{Fault: silence}}
}

// see reports whether there is nothing more to wait for.
func (w *watcher) see(event progress.Event) bool {
	if event.Kind == progress.Succeeded || event.Kind == progress.Failed || event.Kind == progress.Waiting {
		w.last = event
	}
	if w.hasFailedForGood() { // The command's own error shows this event.
		return true
	}
	w.sink(event)
	return w.last.Kind == progress.Succeeded
}

func (w *watcher) hasFailedForGood() bool {
	return w.last.Kind == progress.Failed && fault.Lasts(w.last.Fault)
}

// failure returns nil if the join has succeeded.
func (w *watcher) failure(timedOut bool, timeout time.Duration) *fault.Error {
	if w.last.Kind == progress.Succeeded {
		return nil
	}

	cause := w.last.Fault
	failure := &fault.Error{Code: cause.Code, Why: cause.Why}
	heading := "not joined: "
	if w.hasFailedForGood() {
		failure.Kind = fault.Final
	} else if timedOut {
		heading = fmt.Sprintf("not joined after %s: ", timeout)
	}
	if w.last.Step != "" {
		heading += string(w.last.Step) + ": "
	}

	const next = "\nwgjoin.service keeps trying; see `wgjoin doctor`, or stop it with `wgjoin down`"
	failure.What = heading + cause.What
	failure.Fix = strings.TrimSpace(cause.Fix + next)
	return failure
}

// examineBeforeDeadline returns a function that gives the doctor's findings. It starts
// the checks by itself shortly before ctx's deadline, so that a failed `up` still ends on time.
func examineBeforeDeadline(ctx context.Context, from sources.Sources) func() doctor.Findings {
	findings := sync.OnceValue(func() doctor.Findings {
		found := checks.Doctor(ctx, from)
		if errors.Is(ctx.Err(), context.Canceled) { // Checks that were interrupted prove nothing.
			return nil
		}
		return found
	})

	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	go func() {
		if retry.Sleep(ctx, max(left-doctor.Limit, left/3)) {
			findings()
		}
	}()
	return findings
}

// withFindings adds the checks that failed. A check that has found the same fault is only named.
func withFindings(failure *fault.Error, findings doctor.Findings) error {
	for _, found := range findings {
		if found.Status != report.Failed {
			continue
		}
		sameCode := failure.Code != "" && found.Fault.Code == failure.Code
		if sameCode || found.Fault.Code == checks.FromLastJoin {
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed, as above", found.ID)
		} else {
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed: %s", found.ID, found.Fault)
		}
	}
	return failure
}
