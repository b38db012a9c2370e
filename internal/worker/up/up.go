// Package up is `wgjoin up`: it hands the settings to wgjoin.service, and follows that service's join.
package up

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/checks"
	"github.com/wgjoin/wgjoin/internal/worker/daemon"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// Run checks and saves the settings, starts wgjoin.service, and follows its join to the end.
func Run(ctx context.Context, from sources.Sources, sink progress.Sink) (none report.Node, _ error) {
	began, units := time.Now(), &host.Systemd{Root: from.Root}
	defer units.Close()
	if err := cmp.Or(join.RequireSystemd(from.Root), host.RequireRoot("up")); err != nil {
		_, problems := from.Resolve(from.File())
		return none, cmp.Or(problems.Err(), err)
	}
	s, err := join.Prepare(ctx, from, 0, sink.In(progress.Config))
	if fault.Has(err, fault.NoIMDS) {
		found := doctor.Finding{Check: report.Check{ID: doctor.IMDS, Status: report.Failed}, Fault: fault.From(err)}
		return none, withFindings(fault.From(err), doctor.Findings{found})
	}
	if err != nil {
		if unsound, ok := errors.AsType[*sources.Unsound](err); ok && unsound.Instance.ID != "" {
			join.ReportUnsound(ctx, from.Root, err) // On EC2 it is user data that calls, and nobody watches.
		}
		return none, err
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(s.Timeout))
	defer cancel()
	if err := cmp.Or(join.CheckAlone(ctx, s, units), join.ProveHub(ctx, s)); err != nil {
		return none, err
	}
	if s.Invite.ID != "" && join.Forgotten(ctx, s) { // So the invite is saved.
		s.Access.Lease = nil
	}
	if err := startService(ctx, from, s, units, sink); err != nil {
		return none, err
	}
	findings := examineBeforeDeadline(ctx, from)
	if failure := follow(ctx, s.Timeout, units, sink); failure != nil {
		return none, withFindings(failure, findings())
	}
	joined, err := state.ReadNode(from.Root)
	return joined.Report(), err
}

// DryRun returns what Run and the service would change.
func DryRun(ctx context.Context, from sources.Sources, sink progress.Sink) (report.Plan, error) {
	units, inConfig := &host.Systemd{Root: from.Root}, sink.In(progress.Config)
	defer units.Close()
	if os.Geteuid() != 0 && from.Root == "" {
		sink.Warn("not run as root, so this leaves out the saved settings and state that only root can read")
	}
	s, err := join.Prepare(ctx, from, 0, inConfig)
	if err == nil {
		err = join.CheckAlone(ctx, s, units)
	}
	if err != nil {
		return report.Plan{}, err
	}
	for _, warning := range s.Warnings() {
		inConfig.Warn("%s", warning)
	}
	if err := join.RequireSystemd(from.Root); err != nil && from.Root == "" {
		sink.Warn("%v", err)
	}
	changes, serviceErr := serviceChanges(ctx, from, s, units, inConfig)
	lines, err := join.Plan(ctx, s, units, inConfig)
	lines, err = append(plan.Lines(changes), lines...), cmp.Or(serviceErr, err)
	return report.Plan{Node: s.Remember(s.Saved).Report(), InstallEnv: s.Env().String(), Changes: lines}, err
}

func startService(ctx context.Context, from sources.Sources, s spec.Spec, units *host.Systemd,
	sink progress.Sink) error {
	unlock, err := state.LockEdits(ctx, units)
	if err != nil {
		return err
	}
	defer unlock()
	changes, err := serviceChanges(ctx, from, s, units, sink.In(progress.Config))
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, sink)
}

func serviceChanges(ctx context.Context, from sources.Sources, s spec.Spec, units *host.Systemd, sink progress.Sink) (
	[]plan.Change, error) {
	save, saveErr := from.Save(s)
	service, err := units.Service(ctx, systemd.ServiceFile(), false, sink)
	return append(save, service...), cmp.Or(saveErr, err)
}

// follow shows the service's join until it succeeds, fails in a way that waiting cannot mend, or ctx ends.
func follow(ctx context.Context, timeout time.Duration, units *host.Systemd, sink progress.Sink) *fault.Error {
	// The last thing that was waited for is the verdict if time runs out.
	last := progress.Event{Fault: fault.New("wgjoin.service does not answer", "see: journalctl -u wgjoin")}
	final := func() bool { return last.Kind == progress.Failed && fault.Lasts(last.Fault) }
	see := func(event progress.Event) bool {
		if event.Kind == progress.Succeeded || event.Kind == progress.Failed || event.Kind == progress.Waiting {
			last = event
		}
		if !final() {
			sink(event)
		}
		return final() || last.Kind == progress.Succeeded
	}
	backoff := retry.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}
	for daemon.Watch(ctx, see) != nil && backoff.Wait(ctx) {
		// A service that started at boot may have ended, for lack of settings, just as we saved them.
		service, err := units.State(ctx, systemd.Service)
		if err != nil || service.Running() || service.Queued {
			continue
		}
		if !systemd.Service.Enabled("") {
			return fault.New("wgjoin.service was stopped and disabled while it joined", "")
		}
		if err := units.Start(ctx, systemd.Service); err != nil {
			return fault.From(err)
		}
	}
	if last.Kind == progress.Succeeded {
		return nil
	}
	failure, heading := &fault.Error{Code: last.Fault.Code, Why: last.Fault.Why}, "not joined: "
	if final() {
		failure.Kind = fault.Final
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		heading = fmt.Sprintf("not joined after %s: ", timeout)
	}
	if last.Step != "" {
		heading += string(last.Step) + ": "
	}
	const next = "\nwgjoin.service keeps trying; see `wgjoin doctor`, or stop it with `wgjoin down`"
	failure.What, failure.Fix = heading+last.Fault.What, strings.TrimSpace(last.Fault.Fix+next)
	return failure
}

// examineBeforeDeadline returns a function that gives the doctor's findings. It starts
// the checks by itself shortly before ctx's deadline, so that a failed `up` still ends on time.
func examineBeforeDeadline(ctx context.Context, from sources.Sources) func() doctor.Findings {
	findings := sync.OnceValue(func() doctor.Findings {
		found := checks.Doctor(ctx, from)
		if !errors.Is(ctx.Err(), context.Canceled) {
			return found
		}
		return nil // Checks that were interrupted prove nothing.
	})
	deadline, _ := ctx.Deadline()
	go func() {
		if left := time.Until(deadline); retry.Sleep(ctx, max(left-doctor.Limit, left/3)) {
			findings()
		}
	}()
	return findings
}

// withFindings adds the checks that failed. One that has found the same fault is only named.
func withFindings(failure *fault.Error, findings doctor.Findings) error {
	for _, found := range findings {
		switch {
		case found.Status != report.Failed:
		case found.Fault.Code == checks.FromLastJoin, failure.Code != "" && found.Fault.Code == failure.Code:
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed, as above", found.ID)
		default:
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed: %s", found.ID, found.Fault)
		}
	}
	return failure
}
