// Package doctor runs read-only checks side by side, and holds the checks that a worker and the hub share.
package doctor

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	// Limit is how long all checks together may take. It leaves `doctor` done in 10 s.
	Limit = 9 * time.Second
	// AnswerLimit is how long a check waits for one answer from the network.
	AnswerLimit = 3 * time.Second
	// minTimeToStart is the time that must be left for a check to start. With less, running out of time would look like
	// a fault.
	minTimeToStart = time.Second
	// gracePeriod lets a check that the deadline has interrupted report its own error.
	gracePeriod = 200 * time.Millisecond
)

// Step is one check, with its prerequisites.
type Step struct {
	id    report.CheckID
	run   func(Exam) (detail string, err error)
	needs []report.CheckID
}

// Check returns a step that runs once the checks that it needs have passed. run returns what it saw, or an error: a
// fault with a remedy, or the result of Warn or Skip.
func Check(id report.CheckID, run func(Exam) (detail string, err error), needs ...report.CheckID) Step {
	return Step{id: id, run: run, needs: needs}
}

// Run runs all checks concurrently, and returns their findings in the order of the checks. It returns shortly after
// Limit or ctx's deadline at the latest, even if a check hangs.
func Run(ctx context.Context, checks ...Step) Findings {
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	deadline, _ := ctx.Deadline()

	exam := Exam{Context: ctx, results: map[report.CheckID]*result{}}
	for _, check := range checks {
		exam.results[check.id] = &result{done: make(chan struct{})}
	}
	for _, check := range checks {
		go func() {
			detail, err := check.runWhenReady(exam, deadline)
			exam.results[check.id].finish(newFinding(check.id, detail, err))
		}()
	}

	grace, stop := context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(gracePeriod))
	defer stop()
	var findings Findings
	for _, check := range checks {
		finding, finished := exam.results[check.id].await(grace)
		if !finished {
			finding = newFinding(check.id, "",
				fault.New("this check did not end in time", "see whether the machine is overloaded, and run it again"))
		}
		findings = append(findings, finding)
	}
	return findings
}

func (s Step) runWhenReady(exam Exam, deadline time.Time) (string, error) {
	if err := exam.Need(s.needs...); err != nil {
		return "", err
	}
	if time.Until(deadline) < minTimeToStart {
		return "", Skip("no time was left")
	}
	return s.run(exam)
}

// result is the finding of a check that may still run.
type result struct {
	// done is closed once finding is set.
	done    chan struct{}
	finding Finding
}

func (r *result) finish(finding Finding) {
	r.finding = finding
	close(r.done)
}

// wait returns the finding once there is one.
func (r *result) wait() Finding {
	<-r.done
	return r.finding
}

// await is wait until ctx ends. It returns a finding that is there already even if ctx has ended.
func (r *result) await(ctx context.Context) (Finding, bool) {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	select {
	case <-r.done:
		return r.finding, true
	default:
		return Finding{}, false
	}
}

// Exam is what a check is given: the context of the whole run, and a way to wait for other checks.
type Exam struct {
	context.Context
	results map[report.CheckID]*result
}

// Need waits for these checks, which must be part of the run. Unless each has passed or only warned, Need returns the
// error with which its caller is skipped.
func (e Exam) Need(ids ...report.CheckID) error {
	for _, id := range ids {
		finding := e.results[id].wait()
		switch finding.Status {
		case report.Skipped:
			return Skip(finding.Detail)
		case report.Failed:
			return skipSinceFailed(id)
		}
	}
	return nil
}

// UnlessCausedBy returns err, unless one of these checks fails. That failure is then the likely cause of err, and the
// result is the error with which the caller is skipped. It ignores checks that are not part of the run.
func (e Exam) UnlessCausedBy(err error, ids ...report.CheckID) error {
	if err == nil {
		return nil
	}
	for _, id := range ids {
		if other, inRun := e.results[id]; inRun && other.wait().Status == report.Failed {
			return skipSinceFailed(id)
		}
	}
	return err
}

func skipSinceFailed(id report.CheckID) error {
	return Skip("since " + string(id) + " failed")
}
