package daemon

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/systemd"
)

// eventLog passes the events of the attempts on to its subscribers. A latecomer is told the current attempt from its
// start. Publishing never waits for a subscriber.
type eventLog struct {
	mu            sync.Mutex
	history       []progress.Event
	subscriptions map[*subscription]bool
}

// subscription is one subscriber's queue. The log's mutex guards it.
type subscription struct {
	log     *eventLog
	pending []progress.Event
	wake    chan struct{}
}

func newEventLog() *eventLog { return &eventLog{subscriptions: map[*subscription]bool{}} }

func (l *eventLog) publish(event progress.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()

	// A latecomer needs neither a wait that is over, nor each stage of a download.
	l.history = slices.DeleteFunc(l.history, func(old progress.Event) bool {
		return old.Kind == progress.Waiting || (old.Kind == progress.Bytes && event.Kind == progress.Bytes)
	})
	l.history = append(l.history, event)

	for s := range l.subscriptions {
		s.pending = append(s.pending, event)
		select {
		case s.wake <- struct{}{}:
		default: // The subscriber will be woken already.
		}
	}
}

// reset forgets the last attempt. The subscribers stay.
func (l *eventLog) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history = nil
}

func (l *eventLog) hasVerdict() bool {
	l.mu.Lock()
	defer l.mu.Unlock()

	return slices.ContainsFunc(l.history, func(event progress.Event) bool {
		return event.Kind == progress.Succeeded || event.Kind == progress.Failed
	})
}

// subscribe returns a subscription that lasts until its events have been ranged over.
func (l *eventLog) subscribe() *subscription {
	l.mu.Lock()
	defer l.mu.Unlock()

	s := &subscription{log: l, pending: slices.Clone(l.history), wake: make(chan struct{}, 1)}
	l.subscriptions[s] = true
	return s
}

// events yields until ctx ends.
func (s *subscription) events(ctx context.Context) iter.Seq[progress.Event] {
	return func(yield func(progress.Event) bool) {
		defer s.end()
		for {
			for _, event := range s.take() {
				if !yield(event) {
					return
				}
			}
			select {
			case <-s.wake:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (s *subscription) take() []progress.Event {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()

	events := s.pending
	s.pending = nil
	return events
}

func (s *subscription) end() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	delete(s.log.subscriptions, s)
}

// showStatus keeps the line that `systemctl status` shows up to date.
func showStatus(events iter.Seq[progress.Event]) {
	var shown progress.Repeats
	for event := range events {
		shown.Tell(statusLine(event), systemd.NotifyStatus)
	}
}

// statusLine is what `systemctl status` shows after an event, or "" to leave the line as it is.
func statusLine(event progress.Event) string {
	switch event.Kind {
	case progress.Waiting:
		return "joining: " + string(event.Step) + ": " + event.Fault.What
	case progress.StepDone:
		return "joining: " + string(event.Step) + " is done"
	case progress.Failed:
		return "not joined: " + string(event.Step) + ": " + event.Fault.What
	case progress.Succeeded:
		return event.Text
	default:
		return ""
	}
}
