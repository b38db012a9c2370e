package join

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// startK3s lets k3s start, at this boot or a later one, only with its ports closed and its flags in place.
func startK3s(ctx context.Context, r Result, net *network.Network, units *host.Systemd, sink progress.Sink) error {
	if err := net.ClosePorts(ctx, r.Spec, sink); err != nil {
		return err
	}
	changes, err := k3sChanges(ctx, r, units, sink)
	if err == nil {
		err = plan.Apply(ctx, changes, sink)
	}
	if !r.Spec.StartK3s {
		return done(sink, "left to you, as start-k3s is false", err)
	}
	return done(sink, "running from "+host.EnvFile, err)
}

func k3sChanges(ctx context.Context, r Result, units *host.Systemd, sink progress.Sink) ([]plan.Change, error) {
	s := r.Spec
	env, err := envChanges(s)
	if err != nil || !s.StartK3s {
		return append(releaseUnit(units), env...), err
	}
	unit, err := units.State(ctx, systemd.K3sAgent)
	if err != nil {
		return nil, err
	}
	var fetch, reset []plan.Change
	if !s.Machine.HasBinary {
		fetch = plan.Do("download k3s to "+s.Root.At(host.K3sPath),
			func(ctx context.Context) error { return download(ctx, s, r.Cluster.Version, sink) })
	}
	started, wasStarted := state.ReadLaunch(s.Root)
	renamed := s.Machine.CertName != "" && s.Machine.CertName != s.Identity.Name
	midway := wasStarted && s.Saved.UID == "" && unit.Active == "activating" // The certificate comes first.
	if renamed || r.Cluster.Forgotten && !midway {
		reset = plan.Do("stop k3s and clear its certificates, containers and pod network, since its Node is new",
			func(ctx context.Context) error { return forgetNode(ctx, s, units, sink) })
	} else if k3s.StalePodNetwork(r.Cluster.PodRanges) {
		reset = plan.Do("stop k3s and clear its containers and pod network, since its Node has another pod range",
			func(ctx context.Context) error { return HaltK3s(ctx, units) })
	}
	if reset != nil {
		unit.Active = "inactive"
	}
	return slices.Concat(fetch, reset, env, holdUnit(s, unit, units), launch(r, started, unit, units)), nil
}

func download(ctx context.Context, s spec.Spec, server k3sinstall.Version, sink progress.Sink) error {
	var unknown k3sinstall.Version
	release := s.Release
	if release.Channel == "" {
		release.Version = cmp.Or(release.Version, server)
	}
	sink.Waiting(errors.New("the k3s channel server does not answer; set k3s-version"))
	version, err := release.Choose(ctx)
	if err = cmp.Or(err, version.CheckSkew(server)); err != nil {
		return err
	}
	if release.Version == unknown && server == unknown {
		sink.Warn("the server does not tell its version, so k3s comes from a channel: %s, "+
			"which may be too new; set k3s-version to the server's", version)
	}
	if err := saveState(s, func(n *state.Node) { n.Downloaded = host.K3sPath }); err != nil {
		return err
	}
	return release.Fetch(ctx, version, sink)
}

// forgetNode clears what belongs to a Node that this machine no longer is.
func forgetNode(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) error {
	if old := s.Machine.CertName; old != s.Identity.Name {
		sink.Warn("this machine was Node %s; remove that on the server with: kubectl delete node %[1]s", old)
	}
	if err := HaltK3s(ctx, units); err != nil {
		return err
	}
	if err := saveState(s, func(n *state.Node) { n.UID = "" }); err != nil {
		return err
	}
	return disk.Remove(s.Machine.Agent.CredentialFiles()...)
}

// HaltK3s stops k3s so that it stays stopped, and ends what would outlive it.
func HaltK3s(ctx context.Context, units *host.Systemd) error {
	if err := disk.Remove(state.ReadyFile); err != nil {
		return err
	}
	if err := units.Stop(ctx, systemd.K3sAgent); err != nil {
		return err
	}
	return k3s.ClearPods()
}

// saveState writes the Spec's decisions, and change, into node.json.
func saveState(s spec.Spec, change func(*state.Node)) error {
	saved, err := state.ReadNode(s.Root)
	if change(&saved); err != nil {
		return err
	}
	return disk.WriteJSON(s.Root.At(host.NodeState), s.Remember(saved))
}

// envChanges saves the state before the env, so that no identity is in use that a later boot would not know.
func envChanges(s spec.Spec) (changes []plan.Change, _ error) {
	data, err := s.Env().Render()
	if saved, _ := state.ReadNode(s.Root); saved != s.Remember(saved) { // saveState reports one that cannot be read.
		changes = plan.Do("write "+s.Root.At(host.NodeState),
			func(context.Context) error { return saveState(s, func(*state.Node) {}) })
	}
	return append(changes, plan.Write(s.Root.At(host.EnvFile), data, 0o600)...), err
}

func writeEnv(ctx context.Context, s spec.Spec, sink progress.Sink) error {
	changes, err := envChanges(s)
	if err != nil {
		return err
	}
	return plan.Apply(ctx, changes, sink)
}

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
