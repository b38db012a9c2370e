package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/install"
	"github.com/wgjoin/wgjoin/internal/k3shost"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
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
		fetch = plan.Do("download k3s to "+j.root.at(install.K3sPath), j.download)
	}
	started, wasStarted := readJSON[launch](j.root.at(readyFile))
	if j.registersAnew(wasStarted, unit) {
		reset, unit.Active = plan.Do("stop k3s and clear its certificates, containers and pod network, since its Node is new", j.reset), "inactive"
	} else if k3shost.StalePodNetwork(j.cluster.PodRanges) {
		reset, unit.Active = plan.Do("stop k3s and clear its containers and pod network, since its Node has another pod range", j.haltK3s), "inactive"
	}
	return slices.Concat(closePorts, fetch, reset, writeEnv, j.unitChanges(unit), j.startChanges(started, unit)), nil
}

func (j *join) firewallChanges(sink progress.Sink) ([]plan.Change, error) {
	var rules firewall.Rules
	var err error
	if j.config.firewall {
		if rules, err = firewall.Public(j.config.link, firewall.AgentPorts()); err != nil {
			return nil, err
		}
	}
	j.network.keepRules(nil)
	inForce, err := rules.InForce()
	switch {
	case errors.Is(err, firewall.ErrUnavailable):
		if j.config.firewall {
			sink.Warn("%v, so UDP 8472 and TCP 10250 stay open; close them to the internet in another way", err)
		}
		return nil, nil
	case errors.Is(err, fs.ErrPermission): // A dry run need not be root.
		inForce = len(rules.Links) == 0
	case err != nil:
		return nil, fmt.Errorf("read nftables: %w", err)
	}
	keep := func() {
		if j.config.firewall {
			j.network.keepRules(rules.Keep())
		}
	}
	if inForce {
		keep()
		return nil, nil
	}
	return []plan.Change{{What: rules.String(), Apply: func(context.Context) error {
		defer keep()
		return rules.Apply()
	}}}, nil
}

func (j *join) env() k3sinstall.Env {
	flags, _ := j.agentFlags()
	env := k3sinstall.Env{Server: j.access.serverURL(), Token: j.access.token}
	for _, flag := range flags {
		env.Args = append(env.Args, flag.String())
	}
	if !j.config.startK3s {
		env.Version, env.Channel = j.config.release.Version, j.config.release.Channel
	}
	return env
}

// envChanges saves the state with the env, so that no identity is in use that a later boot would not know.
func (j *join) envChanges() ([]plan.Change, error) {
	data, err := j.env().Render()
	if err = cmp.Or(j.awaitSaved(), err); err != nil {
		return nil, err
	}
	var changes []plan.Change
	if want := j.remembered(); want != j.state {
		changes = []plan.Change{{What: "write " + j.root.at(stateFile), Apply: func(context.Context) error { return j.saveState() }}}
	}
	return append(changes, plan.Write(j.root.at(envFile), data, 0o600)...), nil
}

func (j *join) saveState() error {
	j.saveStateAhead()
	return j.awaitSaved()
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
	j.state.Downloaded = install.K3sPath
	if err := j.saveState(); err != nil {
		return err
	}
	return release.Fetch(ctx, version, j.sink)
}
