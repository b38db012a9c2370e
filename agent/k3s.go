package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

func (j *join) k3sStep(ctx context.Context) (string, error) {
	j.ahead.Wait()
	changes, err := j.k3sChanges(ctx)
	if err == nil {
		err = plan.Apply(ctx, changes, j.sink)
	}
	if !j.config.startK3s {
		return "left to you, as start-k3s is false", err
	}
	return "running from " + envFile, err
}

// k3sChanges is ordered so that k3s can start, at this boot or a later one, only with its ports closed and its flags in place.
func (j *join) k3sChanges(ctx context.Context) ([]plan.Change, error) {
	closePorts, err := j.firewallChanges(j.sink)
	if err != nil {
		return nil, err
	}
	writeEnv, err := j.envChanges()
	if err != nil || !j.config.startK3s {
		return slices.Concat(closePorts, j.releaseChanges(), writeEnv), err
	}

	unit, err := j.k3sUnit(ctx)
	if err != nil {
		return nil, err
	}
	var fetch, reset []plan.Change
	if !j.machine.hasBinary {
		fetch = plan.Do("download k3s to "+j.root.at(host.K3sPath), j.download)
	}
	started, wasStarted := readJSON[launch](j.root.at(readyFile))
	if j.registersAnew(wasStarted, unit) {
		reset, unit.Active = plan.Do("stop k3s and clear its certificates, containers and pod network, since its Node is new", j.reset), "inactive"
	} else if k3s.StalePodNetwork(j.cluster.PodRanges) {
		reset, unit.Active = plan.Do("stop k3s and clear its containers and pod network, since its Node has another pod range", j.haltK3s), "inactive"
	}
	return slices.Concat(closePorts, fetch, reset, writeEnv, j.unitChanges(unit), j.startChanges(started, unit)), nil
}

func (j *join) download(ctx context.Context) error {
	var unknown k3sinstall.Version
	release := j.config.release
	if release.Version == unknown && release.Channel == "" {
		release.Version = j.cluster.Version
	}
	j.sink.Waiting(errors.New("the k3s channel server does not answer; set k3s-version"))
	version, err := release.Choose(ctx)
	if err != nil {
		return err
	}
	if release.Version == unknown && j.cluster.Version == unknown {
		j.sink.Warn("the server does not tell its version, so k3s comes from a channel: %s, which may be too new; set k3s-version to the server's", version)
	}
	if err := version.CheckSkew(j.cluster.Version); err != nil {
		return err
	}
	j.state.Downloaded = host.K3sPath
	if err := j.saveState(); err != nil {
		return err
	}
	return release.Fetch(ctx, version, j.sink)
}
