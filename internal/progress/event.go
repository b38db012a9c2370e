// Package progress carries the course of a join from where it runs to where
// it is shown: a terminal, or the journal and the serial console.
package progress

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Step is a stage of the join.
type Step string

// The steps, in order.
const (
	Config   Step = "config"
	Identity Step = "identity"
	// Credentials is the enrolment, which a static join does without.
	Credentials Step = "credentials"
	Tunnel      Step = "tunnel"
	Preflight   Step = "preflight"
	K3s         Step = "k3s"
	Verify      Step = "verify"
	// Notice is no part of a join. It comes when EC2 is about to take the machine away.
	Notice Step = "notice"
)

// Kind is what an event tells.
type Kind string

// The kinds.
const (
	Changed Kind = "changed"
	Warning Kind = "warning"
	// Waiting carries the fault that would be the verdict if the wait ended now.
	Waiting Kind = "waiting"
	// Bytes is the progress of a download.
	Bytes    Kind = "bytes"
	StepDone Kind = "step-done"
	// Succeeded and Failed are the verdict on an attempt.
	Succeeded Kind = "succeeded"
	Failed    Kind = "failed"
)

// Event is one piece of news. It never holds a secret.
type Event struct {
	Kind  Kind          `json:"kind"`
	Step  Step          `json:"step,omitempty"`
	Text  string        `json:"text,omitempty"`
	Took  time.Duration `json:"took,omitempty"`
	Fault *fault.Error  `json:"fault,omitempty"`
	Done  int64         `json:"done,omitempty"`
	Total int64         `json:"total,omitempty"`
	// Notable marks a change that is shown even where the others are not.
	Notable bool `json:"notable,omitempty"`
}

// Sink receives events. It may be called from several goroutines.
type Sink func(Event)

// Warn reports something that does not stop the work.
func (s Sink) Warn(format string, args ...any) {
	s(Event{Kind: Warning, Text: fmt.Sprintf(format, args...)})
}

// Changed reports things that were done, or in a dry run would be.
func (s Sink) Changed(lines ...string) {
	for _, line := range lines {
		s(Event{Kind: Changed, Text: line})
	}
}

// Note is Changed for a line that somebody who wants no details should see too.
func (s Sink) Note(line string) { s(Event{Kind: Changed, Text: line, Notable: true}) }

// Waiting reports what is being waited out.
func (s Sink) Waiting(err error) { s(Event{Kind: Waiting, Fault: fault.From(err)}) }

// In returns a sink that files events under step.
func (s Sink) In(step Step) Sink {
	return func(event Event) {
		event.Step = step
		s(event)
	}
}

// Round shortens a duration for people.
func Round(d time.Duration) time.Duration {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	default:
		return max(d.Round(time.Millisecond), time.Millisecond)
	}
}

// Discard is a Sink that shows nothing.
func Discard(Event) {}

// Repeats keeps a lasting state from being told again and again.
type Repeats struct{ last string }

// Tell calls tell with text, unless that is empty or the same as last time.
func (r *Repeats) Tell(text string, tell func(text string)) {
	if text != "" && text != r.last {
		tell(text)
	}
	r.last = text
}

// Trouble is Tell for an error, which may be nil. One that comes after ctx has ended is no news.
func (r *Repeats) Trouble(ctx context.Context, err error, tell func(text string)) {
	if err == nil || ctx.Err() != nil {
		r.last = ""
	} else {
		r.Tell(err.Error(), tell)
	}
}
