package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/systemd"
)

// UnitState gives the zero State where systemd cannot be asked, as in a dry run under another root.
func UnitState(ctx context.Context, manager *systemd.Manager, root string, unit systemd.Unit) (systemd.State, error) {
	if root != "" || !systemd.Booted() {
		return systemd.State{}, nil
	}
	return manager.State(ctx, unit)
}

// Service returns what it takes for unit to be enabled and to run this binary. It is restarted if restart says so, or it runs an older one.
func Service(ctx context.Context, manager *systemd.Manager, root string, unit systemd.Unit, file systemd.File, restart bool, sink progress.Sink) ([]plan.Change, error) {
	state, err := UnitState(ctx, manager, root, unit)
	if err != nil {
		return nil, err
	}
	place := PlaceBinary(root, sink)
	running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", state.PID)) // Only root can tell.
	restart = restart || len(place) > 0 || strings.HasSuffix(running, " (deleted)")
	return append(place, Unit(manager, root, unit, state, restart, file)...), nil
}

// Unit returns what it takes for a unit in this state to have these files, be enabled, and run.
func Unit(manager *systemd.Manager, root string, unit systemd.Unit, state systemd.State, restart bool, files ...systemd.File) []plan.Change {
	var changes []plan.Change
	add := func(what string, apply func(context.Context) error) {
		changes = append(changes, plan.Do(what, apply)...)
	}
	for _, file := range files {
		changes = append(changes, plan.Write(filepath.Join(root, file.Path), file.Content, 0o644)...)
	}
	if !unit.Enabled(root) {
		add("enable "+string(unit), func(ctx context.Context) error { return manager.Enable(ctx, unit) })
	}
	if len(changes) > 0 || state.Stale {
		add("reload systemd", manager.Reload)
	}
	if restart && state.Running() {
		add("restart "+string(unit), func(ctx context.Context) error { return Restart(ctx, manager, unit) })
	} else if state.Active != "active" {
		add("start "+string(unit), func(ctx context.Context) error { return manager.Start(ctx, unit) })
	}
	return changes
}

// Restart stops a unit and queues its start, even if ctx ends in between.
func Restart(ctx context.Context, manager *systemd.Manager, unit systemd.Unit) error {
	return errors.Join(manager.Stop(ctx, unit), manager.Start(context.WithoutCancel(ctx), unit))
}
