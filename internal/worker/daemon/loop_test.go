package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// playedWorker joins as its script says. Its link is one lock, as the real one's is.
type playedWorker struct {
	// script is called for each attempt, with its number from 0.
	script func(ctx context.Context, number int, sink progress.Sink) error
	// link has a value while the link is being changed.
	link    chan struct{}
	trouble chan string

	mu        sync.Mutex
	attempts  []playedAttempt
	repairs   int
	repairErr error
	settings  string
}

type playedAttempt struct {
	began    time.Time
	retrying bool
}

func (w *playedWorker) join(ctx context.Context, retrying bool, sink progress.Sink) error {
	w.mu.Lock()
	number := len(w.attempts)
	w.attempts = append(w.attempts, playedAttempt{began: time.Now(), retrying: retrying})
	w.mu.Unlock()
	return w.script(ctx, number, sink)
}

func (w *playedWorker) watch(ctx context.Context) string {
	select {
	case why := <-w.trouble:
		return why
	case <-ctx.Done():
		return ""
	}
}

func (w *playedWorker) repair(context.Context) error {
	w.link <- struct{}{}
	<-w.link

	w.mu.Lock()
	defer w.mu.Unlock()
	w.repairs++
	return w.repairErr
}

func (w *playedWorker) hasLink() bool { return false }

func (w *playedWorker) savedSettings() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.settings
}

func (w *playedWorker) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// after lets time pass, and returns the attempts so far.
func (w *playedWorker) after(length time.Duration) []playedAttempt {
	time.Sleep(length)
	synctest.Wait()

	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.attempts)
}

func newPlayedWorker(script func(context.Context, int, progress.Sink) error) *playedWorker {
	return &playedWorker{script: script, link: make(chan struct{}, 1), trouble: make(chan string)}
}

// serve runs a supervised loop until the test ends.
func serve(t *testing.T, w *playedWorker) *loop {
	l := newLoop(w, newRejoinRequests(), true, progress.Discard)
	go func() { _ = l.run(t.Context()) }()
	synctest.Wait()
	return l
}

func succeed(_ context.Context, _ int, sink progress.Sink) error {
	sink(progress.Event{Kind: progress.Succeeded})
	return nil
}

// untilVerdict returns the events that `up` would get.
func untilVerdict(t *testing.T, l *loop) []progress.Event {
	var events []progress.Event
	for event := range l.watch(t.Context()) {
		events = append(events, event)
		if event.Kind == progress.Succeeded {
			break
		}
	}
	return events
}

func TestAnAttemptWithManyEventsGetsPastARepairThatWaitsForTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPlayedWorker(nil)
		w.script = func(ctx context.Context, number int, sink progress.Sink) error {
			w.link <- struct{}{}
			time.Sleep(repairEvery + time.Second)
			for range 1000 {
				sink.Changed("add a route")
			}
			<-w.link
			return succeed(ctx, number, sink)
		}

		assert.Len(t, untilVerdict(t, serve(t, w)), 1001)
		w.after(0)
		w.set(func() { assert.Equal(t, 1, w.repairs) })
	})
}

func TestThePauseAfterAFailureGrowsTo30SecondsOrTo3WithoutAQuorum(t *testing.T) {
	for longest, failure := range map[time.Duration]error{
		30 * time.Second: errors.New("no handshake"),
		quorumPause:      &fault.Error{Code: protocol.NoQuorum},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newPlayedWorker(func(context.Context, int, progress.Sink) error { return failure })
			serve(t, w)

			attempts := w.after(10 * time.Minute)
			var pauses []time.Duration
			for i, attempt := range attempts[1:] {
				assert.True(t, attempt.retrying)
				pauses = append(pauses, attempt.began.Sub(attempts[i].began))
			}
			assert.False(t, attempts[0].retrying)
			assert.LessOrEqual(t, pauses[0], 500*time.Millisecond)
			assert.LessOrEqual(t, slices.Max(pauses), longest)
			assert.GreaterOrEqual(t, slices.Max(pauses), longest/2)
		})
	}
}

func TestAJoinIsMadeAgainOnlyForAReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPlayedWorker(succeed)
		l := serve(t, w)
		assert.Len(t, w.after(time.Hour), 1)

		w.trouble <- "its Node is gone"
		attempts := w.after(0)
		require.Len(t, attempts, 2)
		assert.True(t, attempts[1].retrying)

		l.rejoin.ask("the lease is outdated")
		assert.Len(t, w.after(time.Hour), 3)
	})
}

func TestAFirewallThatCannotBeRepairedEndsTheJoinButNoLaterAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newPlayedWorker(func(ctx context.Context, number int, sink progress.Sink) error {
			if number == 0 {
				return succeed(ctx, number, sink)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		serve(t, w)

		w.set(func() { w.repairErr = errors.New("k3s's ports may be open") })
		assert.Len(t, w.after(repairEvery), 2)
		assert.Len(t, w.after(time.Minute), 2)
	})
}

func TestUpSharesAnAttemptThatHasItsSettingsAndElseGetsItsOwn(t *testing.T) {
	slowly := func(ctx context.Context, number int, sink progress.Sink) error {
		sink.Changed(fmt.Sprint("attempt ", number))
		sink.Waiting(errors.New("over"))
		sink.Waiting(errors.New("still on"))
		if !retry.Sleep(ctx, time.Minute) {
			sink.Changed("abandoned")
			return ctx.Err()
		}
		return succeed(ctx, number, sink)
	}

	synctest.Test(t, func(t *testing.T) {
		l := serve(t, newPlayedWorker(slowly))
		events := untilVerdict(t, l)
		require.Len(t, events, 3)
		assert.Equal(t, "attempt 0", events[0].Text)
		assert.Equal(t, "still on", events[1].Fault.What)

		assert.Equal(t, "attempt 1", untilVerdict(t, l)[0].Text, "the first has given its verdict")
	})

	synctest.Test(t, func(t *testing.T) {
		w := newPlayedWorker(slowly)
		l := serve(t, w)
		w.set(func() { w.settings = "node-label: new=yes" })
		assert.Equal(t, "attempt 1", untilVerdict(t, l)[0].Text)
	})
}

func TestBadSettingsEndOnlyARunByHand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refuse := func(context.Context, int, progress.Sink) error { return fault.Usage("bad", "") }
		byHand := newLoop(newPlayedWorker(refuse), newRejoinRequests(), false, progress.Discard)
		require.ErrorIs(t, byHand.run(t.Context()), fault.ErrReported)

		w := newPlayedWorker(refuse)
		serve(t, w)
		assert.Greater(t, len(w.after(time.Minute)), 3)
	})
}

func TestSystemdShowsHowFarTheJoinIs(t *testing.T) {
	cause := fault.New("no handshake", "")
	for want, event := range map[string]progress.Event{
		"joining: tunnel is done":             {Kind: progress.StepDone, Step: progress.Tunnel},
		"joining: preflight: no handshake":    {Kind: progress.Waiting, Step: progress.Preflight, Fault: cause},
		"not joined: preflight: no handshake": {Kind: progress.Failed, Step: progress.Preflight, Fault: cause},
		"joined":                              {Kind: progress.Succeeded, Text: "joined"},
		"":                                    {Kind: progress.Changed, Text: "add a route"},
	} {
		assert.Equal(t, want, statusLine(event))
	}
}
