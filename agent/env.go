package agent

import (
	"cmp"
	"context"

	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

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
