package agent

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// reportLimit is how long one report may take. The join never waits for it.
const reportLimit = 5 * time.Second

// reporter tells the hub of each step, in order and in the background. A nil reporter tells nobody.
type reporter struct {
	queue chan protocol.Report
	done  chan struct{}
}

func newReporter(client *protocol.Client) *reporter {
	r := &reporter{queue: make(chan protocol.Report, 16), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		reachable := true
		for report := range r.queue {
			// After a failure only the verdict is worth another try.
			if reachable || report.Joined || report.Error != "" {
				ctx, cancel := context.WithTimeout(context.Background(), reportLimit)
				reachable = client.Report(ctx, report) == nil
				cancel()
			}
		}
	}()
	return r
}

// tell takes events from the join's own goroutine. verified says that success means a Ready Node.
func (r *reporter) tell(event progress.Event, verified bool) {
	report := protocol.Report{Step: event.Step}
	switch event.Kind {
	case progress.StepDone:
	case progress.Failed:
		report.Error = event.Fault.What
	case progress.Succeeded:
		report.Joined = verified
	default:
		return
	}
	if r != nil {
		r.queue <- report // It has room for all of one attempt's reports.
	}
}

// finish calls then once the last report is sent.
func (r *reporter) finish(then func()) {
	close(r.queue)
	go func() {
		<-r.done
		then()
	}()
}
