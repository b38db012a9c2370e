package join

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// journal times the steps of an attempt, and tells of them: to the sink, to the hub, and on disk for `status`.
type journal struct {
	root host.Root
	hub  *hubSession
	sink progress.Sink

	// instance is zero until the config step has ended.
	instance         cloud.Instance
	record           report.Join
	step             progress.Step
	began, stepBegan time.Time
	changed          atomic.Bool
}

// begin returns the sink of the next step.
func (j *journal) begin(step progress.Step) progress.Sink {
	j.step, j.stepBegan = step, time.Now()
	return func(event progress.Event) {
		event.Step = step
		if event.Kind == progress.Changed {
			j.changed.Store(true)
		} else if event.Kind == progress.StepDone {
			event.Took = j.endStep()
			j.hub.report(protocol.Report{Step: step, Join: new(j.story())})
		}
		j.sink(event)
	}
}

func (j *journal) endStep() time.Duration {
	took := time.Since(j.stepBegan)
	j.record.Steps = append(j.record.Steps, report.Step{Name: j.step, Seconds: took.Seconds()})
	return took
}

func (j *journal) story() protocol.JoinReport {
	story := storyOf(j.instance, j.began)
	for _, step := range j.record.Steps {
		story.Steps = append(story.Steps, protocol.StepTime(step))
	}
	return story
}

// finish gives the verdict. It saves that first, so that `status` knows of it as soon as anybody does.
func (j *journal) finish(s spec.Spec, err error) {
	verdict := progress.Event{Kind: progress.Succeeded, Took: time.Since(j.began)}

	switch {
	case err != nil:
		verdict = progress.Event{Kind: progress.Failed, Step: j.step, Fault: fault.From(err), Took: j.endStep()}

	case s.StartK3s:
		verdict.Text = fmt.Sprintf("joined: %s, Ready at %s", s.Identity, s.Access.Link.Address())
	default:
		verdict.Text = "ready for k3s: " + s.Interface + " is up, and the install env is at " + j.root.At(host.EnvFile)
	}
	if old, _ := state.ReadLastJoin(j.root); err != nil || j.changed.Load() || !old.Join.Succeeded {
		j.record.Began = j.began.UTC().Truncate(time.Millisecond)
		j.record.Succeeded, j.record.Error = err == nil, verdict.Fault
		last := state.LastJoin{Join: j.record, Node: s.Remember(s.Saved)}
		_ = disk.WriteJSON(j.root.At(state.LastJoinFile), last) // Only `status` is the poorer for it.
	}
	j.sink(verdict)
	story := j.story()
	if err == nil {
		j.hub.report(protocol.Report{Joined: s.StartK3s, Join: &story})
		return
	}
	if s.Enrols() && s.StartK3s && j.step == progress.Verify {
		story.Log = k3sLog(s)
	}
	j.hub.report(failureReport(story, j.step, s.Identity.Name, s.Instance.ID, err))
}
