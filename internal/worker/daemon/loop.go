package daemon

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	// repairEvery also paces the watchdog, so a repair that hangs gets the service restarted.
	repairEvery = 5 * time.Second
	// quorumPause bounds the wait after a refusal that an election in etcd ends, and that costs a hub next to nothing.
	quorumPause = 3 * time.Second
)

// worker is what the loop drives.
type worker interface {
	// join makes one attempt. retrying says that the last one failed, or its join has stopped working.
	join(ctx context.Context, retrying bool, sink progress.Sink) error
	// watch follows a join that has succeeded, until ctx ends or there is a reason to join again.
	watch(ctx context.Context) (why string)
	// repair undoes drift. It runs beside the attempts, and fails if the machine is not fit to stay as it is.
	repair(ctx context.Context) error
	// hasLink reports whether any attempt has got as far as the link.
	hasLink() bool
	// savedSettings returns a text that changes whenever `up` saves other settings.
	savedSettings() string
}

// rejoinRequests carries the reason for a new attempt to the loop.
type rejoinRequests chan string

func newRejoinRequests() rejoinRequests { return make(rejoinRequests, 1) }

// ask never waits.
func (r rejoinRequests) ask(why string) {
	select {
	case r <- why:
	default: // A new attempt is on its way.
	}
}

// loop decides when an attempt begins. Attempts and repairs run in goroutines of their own, and neither ever waits for
// the loop. So the loop can wait for them.
type loop struct {
	worker worker
	// supervised says that systemd runs the service, so nobody is there to mend bad settings and start it again.
	supervised bool
	log        progress.Sink
	events     *eventLog
	rejoin     rejoinRequests
	// callers has the channel on which each `up` waits for its subscription.
	callers chan chan<- *subscription

	// The rest belongs to the goroutine of run.
	current  *attempt
	retrying bool
	backoff  retry.Backoff
	// again fires when the next attempt is due. It is nil unless the current one has failed.
	again <-chan time.Time
}

// attempt is one join, and after a success the watch over it.
type attempt struct {
	// settings are the saved settings with which the attempt began.
	settings string
	cancel   context.CancelFunc
	running  sync.WaitGroup
	// outcome takes the error of the join. It is nil once the loop has seen that.
	outcome chan error
	joined  bool
}

func newLoop(w worker, rejoin rejoinRequests, supervised bool, log progress.Sink) *loop {
	return &loop{
		worker:     w,
		supervised: supervised,
		log:        log,
		events:     newEventLog(),
		rejoin:     rejoin,
		callers:    make(chan chan<- *subscription),
		backoff:    retry.Backoff{First: 500 * time.Millisecond, Max: 30 * time.Second},
	}
}

// run returns when ctx ends, when there is nothing to join, or when a run by hand has bad settings.
func (l *loop) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer l.abandon()
	defer cancel()

	repairs := make(chan error, 1)
	status := l.events.subscribe()
	helpers.Go(func() { repairForever(ctx, l.worker, repairs) })
	helpers.Go(func() { showStatus(status.events(ctx)) })

	l.start(ctx)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-l.again:
			l.start(ctx)
		case why := <-l.rejoin:
			l.joinAgain(ctx, why)
		case caller := <-l.callers:
			caller <- l.admit(ctx)
		case err := <-repairs:
			systemd.NotifyAlive()
			if err != nil && l.current.joined { // A failed attempt shows in `status`, and reaches the hub.
				l.joinAgain(ctx, "the repair has failed")
			}
		case err := <-l.current.outcome:
			if ended, err := l.conclude(ctx, err); ended {
				return err
			}
		}
	}
}

// watch asks for a join on behalf of `up`, and yields the events until ctx ends.
func (l *loop) watch(ctx context.Context) iter.Seq[progress.Event] {
	return func(yield func(progress.Event) bool) {
		admitted := make(chan *subscription, 1)
		select {
		case l.callers <- admitted:
			(<-admitted).events(ctx)(yield)
		case <-ctx.Done():
		}
	}
}

// admit begins an attempt for `up`, unless one is under way that has read the settings which `up` saved.
func (l *loop) admit(ctx context.Context) *subscription {
	underWay := l.current.outcome != nil && !l.events.hasVerdict()
	if !underWay || l.current.settings != l.worker.savedSettings() {
		l.start(ctx)
	}
	l.backoff.Reset()
	return l.events.subscribe()
}

func (l *loop) joinAgain(ctx context.Context, why string) {
	l.log.Warn("joining again: %s", why)
	l.retrying = true
	l.start(ctx)
}

// start begins an attempt in place of any that runs. Whoever watched the last attempt watches this one.
func (l *loop) start(ctx context.Context) {
	l.abandon()
	l.events.reset()
	l.again = nil

	ctx, cancel := context.WithCancel(ctx)
	outcome := make(chan error, 1)
	retrying := l.retrying
	l.current = &attempt{settings: l.worker.savedSettings(), cancel: cancel, outcome: outcome}
	l.current.running.Go(func() { l.runAttempt(ctx, retrying, outcome) })
}

func (l *loop) runAttempt(ctx context.Context, retrying bool, outcome chan<- error) {
	err := l.worker.join(ctx, retrying, func(event progress.Event) {
		l.log(event)
		if ctx.Err() == nil { // Nobody wants the last words of an attempt that is abandoned.
			l.events.publish(event)
		}
	})
	outcome <- err
	if err != nil {
		return
	}

	if why := l.worker.watch(ctx); why != "" && ctx.Err() == nil {
		l.rejoin.ask(why)
	}
}

func (l *loop) abandon() {
	if l.current != nil {
		l.current.cancel()
		l.current.running.Wait()
	}
}

// conclude takes the outcome of the current attempt. It reports whether the run has ended, and with what error.
func (l *loop) conclude(ctx context.Context, err error) (bool, error) {
	l.current.outcome = nil
	l.current.joined = err == nil
	l.retrying = err != nil

	switch {
	case ctx.Err() != nil:
		return true, nil
	case err == nil:
		l.backoff.Reset()
	case sources.Idle(err):
		l.log.Changed(idleLine(err))
		return true, nil
	case isInvalid(err) && !l.supervised && !l.worker.hasLink():
		return true, fault.Reported(err)
	case fault.Has(err, protocol.NoQuorum):
		l.again = time.After(min(l.backoff.Next(), quorumPause))
	default:
		l.again = time.After(l.backoff.Next())
	}
	return false, nil
}

func idleLine(err error) string {
	line := "nothing to join: no flag, variable, config file or user data names a cluster"
	for _, place := range sources.Unread(err) {
		line += "; " + place.String()
	}
	return line
}

// repairForever sends the outcome of each repair, and drops it if the loop has yet to take the last.
func repairForever(ctx context.Context, w worker, outcomes chan<- error) {
	ticker := time.NewTicker(repairEvery)
	defer ticker.Stop()

	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}

		err := w.repair(ctx)
		select {
		case outcomes <- err:
		default:
		}
	}
}
