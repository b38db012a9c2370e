package join

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// holdUnit makes k3s's unit one that only wgjoin starts, with the flags of the install env.
func holdUnit(s spec.Spec, unit systemd.State, units *host.Systemd) []plan.Change {
	var after []systemd.Unit
	if s.Machine.WGQuick {
		after = append(after, systemd.WGQuick(s.Interface))
	}
	changes := units.Write(systemd.K3sDropIn(s.Machine.Binary, after...))
	if !s.Machine.ForeignUnit {
		changes = append(changes, units.Write(systemd.K3sAgentFile())...)
	}
	if systemd.K3sAgent.Enabled(string(s.Root)) { // The boot would wait for it, and its start has no time limit.
		changes = append(changes, plan.Do("disable k3s-agent.service, which wgjoin starts from now on",
			func(ctx context.Context) error { return units.Disable(ctx, systemd.K3sAgent) })...)
	}
	if len(changes) > 0 || unit.Stale || !unit.HeldBack {
		return append(changes, units.Reloading()...)
	}
	return nil
}

// releaseUnit takes the drop-in away once start-k3s is false, or it would hold back a k3s that nobody lets go.
func releaseUnit(units *host.Systemd) []plan.Change {
	changes := units.Remove(systemd.K3sDropIn(""), systemd.K3sAgentFile())
	if len(changes) > 0 && units.Root.Live() {
		changes = append(changes, units.Reloading()...)
	}
	return changes
}

// launch starts k3s, or restarts one that runs with other flags or on another link.
func launch(r Result, started state.Launch, unit systemd.State, units *host.Systemd) []plan.Change {
	want, what := r.Spec.Launch(r.Path.Index, r.Path.MTU), "start k3s"
	if unit.Running() {
		if started.Running == want.Running && (started.Joining == want.Joining || unit.Active == "active") {
			return nil
		}
		what = "restart k3s"
	}
	return plan.Do(what, func(ctx context.Context) (err error) {
		if unit.Running() {
			err = units.Stop(ctx, systemd.K3sAgent)
		}
		if err == nil {
			err = k3s.FitOverlay(r.Path.MTU)
		}
		if err == nil {
			err = disk.WriteJSON(state.ReadyFile, want)
		}
		if err == nil {
			err = units.Start(ctx, systemd.K3sAgent)
		}
		return err
	})
}
