package agent

import (
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
)

// record is the last attempt of this boot that did something or failed.
type record struct {
	Join report.Join `json:"join"`
	// Node stands in for the state until a join gets far enough to save that.
	Node state `json:"node"`
}

type recorder struct {
	join *join

	mu      sync.Mutex
	record  record
	changed bool
}

func newRecorder(j *join) *recorder {
	return &recorder{join: j, record: record{Join: report.Join{Began: time.Now().UTC().Truncate(time.Millisecond)}}}
}

func (r *recorder) note(event progress.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := &r.record.Join
	switch event.Kind {
	case progress.Changed:
		r.changed = true
	case progress.StepDone:
		last.Steps = append(last.Steps, report.Step{Name: event.Step, Seconds: event.Took.Seconds()})
	case progress.Failed:
		last.Steps = append(last.Steps, report.Step{Name: event.Step, Seconds: event.Took.Seconds()})
		last.Error = event.Fault
		r.save()
	case progress.Succeeded:
		last.Succeeded = true
		if old, _ := readJSON[record](r.join.root.at(recordFile)); r.changed || !old.Join.Succeeded {
			r.save()
		}
	default:
	}
}

func (r *recorder) save() {
	if r.join.identity.name != "" {
		r.record.Node = r.join.remembered()
	}
	_ = disk.WriteJSON(r.join.root.at(recordFile), r.record) // Only `status` is the poorer for it.
}
