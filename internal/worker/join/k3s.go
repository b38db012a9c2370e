package join

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/image"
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
func startK3s(ctx context.Context, r Result, retrying bool, net *network.Network, units *host.Systemd,
	sink progress.Sink) error {
	if err := net.ClosePorts(ctx, r.Spec, sink); err != nil {
		return err
	}
	changes, err := k3sChanges(ctx, r, retrying, units, sink)
	if err == nil {
		err = plan.Apply(ctx, changes, sink)
	}
	if err == nil {
		PassOnMarks(ctx, r.Spec, r.Cluster.Registered, sink)
	}
	if !r.Spec.StartK3s {
		if err == nil && r.Cluster.Registered {
			dropExternalIP(ctx, r.Spec, sink)
		}
		return done(sink, "left to you, as start-k3s is false", err)
	}
	return done(sink, "running from "+host.EnvFile, err)
}

func k3sChanges(ctx context.Context, r Result, retrying bool, units *host.Systemd, sink progress.Sink) (
	[]plan.Change, error) {
	s := r.Spec
	env, err := envChanges(s)
	env = append(ECRWiring(s).Changes(sink), env...)
	if err != nil || !s.StartK3s {
		return slices.Concat(releaseUnit(units), env, mendUnmanaged(r, retrying, sink)), err
	}
	unit, err := units.State(ctx, systemd.K3sAgent)
	if err != nil {
		return nil, err
	}
	if !unit.Running() && s.Machine.K3sHasRun { // A first boot has no time to look through the processes.
		if err := CheckAlone(ctx, s, units); err != nil {
			return nil, err
		}
	}
	var fetch []plan.Change
	if !s.Machine.HasBinary {
		fetch = plan.Do("download k3s to "+s.Root.At(host.K3sPath),
			func(ctx context.Context) error { return download(ctx, s, r.Cluster.Version, sink) })
	} else if s.Release.Version != (k3sinstall.Version{}) {
		installed, _ := image.K3sVersion(ctx, s.Root, s.Root.At(s.Machine.Binary)) // One that does not run shows later.
		s.Release.WarnIfUnused(installed, sink)
	}
	started, _ := state.ReadLaunch(s.Root)
	// k3s gets its certificate before its Node. After a failure, only an import of images explains that gap.
	starting := started == s.Launch(r.Path.Index, r.Path.MTU) && unit.Active == "activating" &&
		(s.Saved.UID == "" && !retrying || k3s.ImportsImages())
	reset := mend(s, s.Remedy(situation(r, starting), time.Now()), unit, units, sink)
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
	err = cmp.Or(err, version.CheckSkew(server))
	if err != nil {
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
