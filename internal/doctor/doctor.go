// Package doctor runs read-only checks side by side, and holds those that a worker and the hub share.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The checks. docs/troubleshooting.md has a row for each.
const (
	Config         report.CheckID = "config"
	IMDS           report.CheckID = "imds"
	WarmPool       report.CheckID = "warm-pool"
	Service        report.CheckID = "service"
	Disk           report.CheckID = "disk"
	DNS            report.CheckID = "dns"
	Hub            report.CheckID = "hub"
	Lease          report.CheckID = "lease"
	Clock          report.CheckID = "clock"
	Ranges         report.CheckID = "ranges"
	NetworkManager report.CheckID = "network-manager"
	Proxy          report.CheckID = "proxy"
	DirectPaths    report.CheckID = "direct-paths"
	Link           report.CheckID = "link"
	Handshake      report.CheckID = "handshake"
	MTU            report.CheckID = "mtu"
	Server         report.CheckID = "server"
	CA             report.CheckID = "ca"
	Token          report.CheckID = "token"
	Certificates   report.CheckID = "certificates"
	Version        report.CheckID = "version"
	K3s            report.CheckID = "k3s"
	NodePassword   report.CheckID = "node-password"
	Node           report.CheckID = "node"
	ProviderID     report.CheckID = "provider-id"
	Flannel        report.CheckID = "flannel"
	Forwarding     report.CheckID = "forwarding"
	Firewall       report.CheckID = "firewall"
	ServiceAddress report.CheckID = "service-address"
	DeadNodes      report.CheckID = "dead-nodes"
	UnleasedNodes  report.CheckID = "unleased-nodes"
	Capacity       report.CheckID = "capacity"
	AWSRights      report.CheckID = "aws-rights"
	ECR            report.CheckID = "ecr"
	Joins          report.CheckID = "joins"
	PublicAddress  report.CheckID = "public-address"
	Quorum         report.CheckID = "quorum"
	Hubs           report.CheckID = "hubs"
	Reaper         report.CheckID = "reaper"
	HubSettings    report.CheckID = "hub-settings"
	RoundTrip      report.CheckID = "round-trip"
)

const (
	// Limit is how long all checks together may take, which leaves `doctor` done in 10 s.
	Limit = 9 * time.Second
	// AnswerLimit is how long one answer from the network is waited for.
	AnswerLimit = 3 * time.Second
	// leastTime is below which a check is not begun, since running out of time would pass for a fault.
	leastTime = time.Second
)

// Step looks at one thing.
type Step struct {
	id    report.CheckID
	run   func(Exam) (detail string, err error)
	needs []report.CheckID
}

// Check returns a step that runs once those that it needs have passed. run returns what it saw, or a fault.
func Check(id report.CheckID, run func(Exam) (detail string, err error), needs ...report.CheckID) Step {
	return Step{id, run, needs}
}

type skip struct{ why string }

func (s skip) Error() string { return s.why }

// Skip is the error of a check that cannot tell.
func Skip(why string) error { return skip{why} }

type warning struct{ error }

// Warn makes a fault one that leaves the machine healthy.
func Warn(err error) error { return warning{err} }

// Finding is how a check came out. Fault is set for a warning or a failure.
type Finding struct {
	report.Check
	Fault *fault.Error
}

// Findings are in the order of their checks.
type Findings []Finding

// Report returns them as `doctor` prints them.
func (findings Findings) Report() report.Diagnosis {
	diagnosis := report.Diagnosis{Healthy: true}
	for _, found := range findings {
		diagnosis.Checks = append(diagnosis.Checks, found.Check)
		diagnosis.Healthy = diagnosis.Healthy && found.Status != report.Failed
	}
	return diagnosis
}

// Exam is a run of checks, and their context.
type Exam struct {
	context.Context
	results map[report.CheckID]*result
}

type result struct {
	done chan struct{}
	Finding
}

// Need waits for these checks, and returns the error that skips its caller unless all have passed.
func (e Exam) Need(ids ...report.CheckID) error {
	for _, id := range ids {
		r := e.results[id]
		<-r.done
		if r.Status == report.Skipped {
			return Skip(r.Detail)
		}
		if r.Status == report.Failed {
			return Skip("since " + string(id) + " failed")
		}
	}
	return nil
}

// Unless waits for those of these checks that are in the exam, and returns err unless one of them has failed,
// and so may be its cause.
func (e Exam) Unless(err error, ids ...report.CheckID) error {
	for _, id := range ids {
		if err != nil && e.results[id] != nil && e.Need(id) != nil && e.results[id].Status == report.Failed {
			return e.Need(id)
		}
	}
	return err
}

// Run takes at most Limit, or until ctx's deadline, and a moment.
func Run(ctx context.Context, checks ...Step) (findings Findings) {
	ctx, cancel := context.WithTimeout(ctx, Limit)
	defer cancel()
	deadline, _ := ctx.Deadline()
	exam := Exam{ctx, map[report.CheckID]*result{}}
	for _, check := range checks {
		exam.results[check.id] = &result{done: make(chan struct{})}
	}
	for _, check := range checks {
		go func() {
			var detail string
			err := exam.Need(check.needs...)
			if err == nil && time.Until(deadline) < leastTime {
				err = Skip("no time was left")
			} else if err == nil {
				detail, err = check.run(exam)
			}
			exam.results[check.id].Finding = conclude(check.id, detail, err)
			close(exam.results[check.id].done)
		}()
	}

	overdue, stop := context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(200*time.Millisecond))
	defer stop()
	for _, check := range checks {
		r := exam.results[check.id]
		select {
		case <-r.done:
		case <-overdue.Done():
		}
		select {
		case <-r.done:
			findings = append(findings, r.Finding)
		default:
			const fix = "see whether the machine is overloaded, and run it again"
			findings = append(findings, conclude(check.id, "", fault.New("this check did not end in time", fix)))
		}
	}
	return findings
}

func conclude(id report.CheckID, detail string, err error) Finding {
	if err == nil {
		return Finding{Check: report.Check{ID: id, Status: report.Passed, Detail: detail}}
	}
	if skipped, ok := errors.AsType[skip](err); ok {
		return Finding{Check: report.Check{ID: id, Status: report.Skipped, Detail: skipped.why}}
	}
	status := report.Failed
	if warned, ok := errors.AsType[warning](err); ok {
		status, err = report.Warned, warned.error
	}
	failure := fault.From(err)
	failure.Fix = cmp.Or(failure.Fix, "mend what it names, and run `wgjoin doctor` again")
	cause := strings.TrimSpace(failure.What + "\n" + failure.Why)
	return Finding{report.Check{ID: id, Status: status, Cause: cause, Remedy: failure.Fix}, failure}
}
