package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Systemd plans and makes changes to the units under a root. Close it after use.
type Systemd struct {
	systemd.Manager
	Root Root
}

// State gives the zero State where systemd cannot be asked, as in a dry run under another root.
func (s *Systemd) State(ctx context.Context, unit systemd.Unit) (systemd.State, error) {
	if !s.Root.Live() {
		return systemd.State{}, nil
	}
	return s.Manager.State(ctx, unit)
}

// Write returns a change for each of the files that differs.
func (s *Systemd) Write(files ...systemd.File) (changes []plan.Change) {
	for _, file := range files {
		changes = append(changes, plan.Write(s.Root.At(file.Path), file.Content, 0o644)...)
	}
	return changes
}

// Remove returns a change for each of the files that is there and that wgjoin wrote.
func (s *Systemd) Remove(files ...systemd.File) (changes []plan.Change) {
	for _, file := range files {
		if file.Ours(string(s.Root)) {
			changes = append(changes, plan.Remove(s.Root.At(file.Path))...)
		}
	}
	return changes
}

// Reloading returns the change that makes systemd read the files again.
func (s *Systemd) Reloading() []plan.Change { return plan.Do("reload systemd", s.Reload) }

// Do returns the change that calls a method such as Start on unit.
func Do(verb string, method func(context.Context, systemd.Unit) error, unit systemd.Unit) []plan.Change {
	return plan.Do(verb+" "+string(unit), func(ctx context.Context) error { return method(ctx, unit) })
}

// Service is like Unit, for a unit that runs wgjoin. It also installs this binary, and restarts a unit on an older one.
func (s *Systemd) Service(ctx context.Context, file systemd.File, restart bool, sink progress.Sink) (
	[]plan.Change, error) {
	unit := systemd.Unit(filepath.Base(file.Path))
	state, err := s.State(ctx, unit)
	if err != nil {
		return nil, err
	}
	place := PlaceBinary(s.Root, sink)
	running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", state.PID)) // Only root can tell.
	restart = restart || len(place) > 0 || strings.HasSuffix(running, " (deleted)")
	return append(place, s.Unit(unit, state, restart, file)...), nil
}

// Unit returns what it takes for a unit in this state to have these files, be enabled, and run.
func (s *Systemd) Unit(unit systemd.Unit, state systemd.State, restart bool, files ...systemd.File) []plan.Change {
	changes := s.Write(files...)
	if !unit.Enabled(string(s.Root)) {
		changes = append(changes, Do("enable", s.Enable, unit)...)
	}
	if len(changes) > 0 || state.Stale {
		changes = append(changes, s.Reloading()...)
	}
	if restart && state.Running() {
		return append(changes, Do("restart", s.Restart, unit)...)
	}
	if state.Active != "active" {
		return append(changes, Do("start", s.Start, unit)...)
	}
	return changes
}

// Restart stops a unit and queues its start, even if ctx ends in between.
func (s *Systemd) Restart(ctx context.Context, unit systemd.Unit) error {
	return errors.Join(s.Stop(ctx, unit), s.Start(context.WithoutCancel(ctx), unit))
}

// Startup follows a unit that was started. Its zero value is ready to use.
type Startup struct{ restarts *int }

// Judge takes the unit's latest state. It is crashing once it has exited twice, and stopped if it is not on its way up.
func (s *Startup) Judge(state systemd.State) (crashing, stopped bool) {
	if s.restarts == nil || state.Restarts < *s.restarts {
		s.restarts = &state.Restarts
	}
	return state.Restarts-*s.restarts >= 2, !state.Running() && !state.Queued && state.Active != "deactivating"
}

// RunByOthers reports whether something other than wgjoin has made a link, or wg-quick will at the next boot.
func RunByOthers(root Root, link string) bool {
	status, _ := wireguard.Inspect(link, netip.Addr{}) // A link that cannot be read is reported when it is used.
	return status.Foreign || systemd.WGQuick(link).Enabled(string(root))
}

// Await waits until unit is active and ready returns nil. Two exits in a row end the wait.
func (s *Systemd) Await(ctx context.Context, unit systemd.Unit, timeout time.Duration, sink progress.Sink,
	ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var startup Startup
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	return backoff.Until(ctx, func() (bool, error) {
		state, err := s.State(ctx, unit)
		if err != nil {
			return false, err
		}
		failure := fault.New(string(unit)+" does not come up", "see: journalctl -u "+string(unit))
		crashing, stopped := startup.Judge(state)
		switch {
		case crashing || stopped:
			failure.Why = "it keeps exiting"
			return true, failure
		case state.Active != "active" || state.Queued:
			failure.Why = "it is " + state.Active
		default:
			err = ready(ctx)
			if err == nil {
				return true, nil
			}
			failure.Why = err.Error()
		}
		sink.Waiting(errors.New(string(unit) + " is starting"))
		return false, failure
	})
}
