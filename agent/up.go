package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// Up checks and saves the settings, starts wgjoin.service, and follows its join to the end.
func Up(ctx context.Context, in settings.Input, sink progress.Sink) (report.Node, error) {
	began := time.Now()
	j := &join{root: root(in.Root), systemd: host.Systemd{Root: host.Root(in.Root)}, sources: openSources(in), sink: sink.In(progress.Config)}
	defer j.systemd.Close()
	if err := errors.Join(requireSystemd(j.root), host.RequireRoot("up")); err != nil {
		if _, problems := j.sources.resolve(j.sources.readFile()); len(problems) > 0 {
			return report.Node{}, problems
		}
		return report.Node{}, fault.From(err)
	}
	if err := j.prepare(ctx, untilTimeout); err != nil {
		if failure := fault.From(err); failure.Code == fault.NoIMDS {
			err = withFindings(failure, report.Diagnosis{Checks: []report.Check{{ID: doctor.IMDS, Status: report.Failed, Cause: failure.What}}})
		}
		return report.Node{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(j.config.timeout))
	defer cancel()
	if err := j.startService(ctx, sink); err != nil {
		return report.Node{}, err
	}
	findings := examineBeforeDeadline(ctx, j.sources)
	if failure := j.follow(ctx, sink); failure != nil {
		return report.Node{}, withFindings(failure, findings())
	}
	joined, err := readState(j.root)
	return joined.report(), err
}

// untilTimeout gives IMDS all of `up`'s time.
func untilTimeout(c *config) time.Duration { return max(c.timeout, time.Second) }

func (j *join) startService(ctx context.Context, sink progress.Sink) error {
	unlock, err := lockEdits(ctx, j.root, &j.systemd.Manager)
	if err != nil {
		return err
	}
	defer unlock()
	changes, err := j.serviceChanges(ctx)
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, sink)
}

func (j *join) serviceChanges(ctx context.Context) ([]plan.Change, error) {
	file, err := j.sources.updatedFile(j.config)
	if err != nil {
		return nil, err
	}
	var save []plan.Change
	if len(file) > 0 || j.sources.file != nil {
		save = plan.Write(j.root.at(configFile), file, 0o600)
	}
	save = append(save, j.inviteChanges()...)
	service, err := j.systemd.Service(ctx, systemd.ServiceFile(), false, j.sink)
	return append(save, service...), err
}

// follow shows the service's join until it succeeds, fails in a way that waiting cannot mend, or ctx ends.
func (j *join) follow(ctx context.Context, sink progress.Sink) *fault.Error {
	// The last thing that was waited for is the verdict if time runs out.
	obstacle := progress.Event{Fault: &fault.Error{What: "wgjoin.service does not answer", Fix: "see: journalctl -u wgjoin"}}
	var verdict *progress.Event
	see := func(event progress.Event) bool {
		switch {
		case event.Kind == progress.Succeeded, event.Kind == progress.Failed && event.Fault.Kind != fault.Passing:
			verdict = &event
			return true
		case event.Kind == progress.Failed, event.Kind == progress.Waiting:
			obstacle = event
		}
		sink(event)
		return false
	}
	for backoff := (retry.Backoff{First: 2 * time.Millisecond, Max: 250 * time.Millisecond}); watch(ctx, see) != nil && backoff.Wait(ctx); {
		// A service that started at boot may have ended, for lack of settings, just as we saved them.
		if service, err := j.systemd.State(ctx, systemd.Service); err == nil && !service.Running() && !service.Queued {
			if !systemd.Service.Enabled("") {
				return &fault.Error{What: "wgjoin.service was stopped and disabled while it joined"}
			}
			if err := j.systemd.Start(ctx, systemd.Service); err != nil {
				return fault.From(err)
			}
		}
	}
	if verdict != nil && verdict.Kind == progress.Succeeded {
		sink(*verdict)
		return nil
	}

	heading := "not joined: "
	if verdict != nil {
		obstacle = *verdict
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		heading = fmt.Sprintf("not joined after %s: ", j.config.timeout)
	}
	if obstacle.Step != "" {
		heading += string(obstacle.Step) + ": "
	}
	return &fault.Error{
		What: heading + obstacle.Fault.What,
		Why:  obstacle.Fault.Why,
		Fix:  strings.TrimSpace(obstacle.Fault.Fix + "\nwgjoin.service keeps trying; see `wgjoin doctor`, or stop it with `wgjoin down`"),
	}
}
