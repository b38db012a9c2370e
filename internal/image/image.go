// Package image makes a machine, or a directory tree, into a worker image, and checks that it is fit to be one.
package image

import (
	"cmp"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
)

// agentConfig is how the image's k3s agent is set up to run.
type agentConfig struct {
	command systemd.Command
	// flags come from k3s's config files, and then from the unit's command.
	flags []k3s.Flag
}

// readAgentConfig returns the agent's setup as far as it can be read, and a problem for each source that cannot.
func readAgentConfig(root host.Root, command systemd.Command) (agentConfig, []*fault.Error) {
	var problems []*fault.Error
	fromFiles, err := k3s.ReadConfig(root.At(k3s.DefaultConfig))
	if err != nil {
		problems = append(problems, &fault.Error{Code: codeUnreadable, What: err.Error(), Fix: fixUnreadable})
	}
	fromUnit, err := k3s.ParseCommand(command.Words, k3s.RoleAgent)
	if err != nil {
		problems = append(problems, &fault.Error{
			Code: codeUnreadable,
			What: "ExecStart of k3s-agent.service: " + err.Error(),
			Fix:  "a join would refuse it",
		})
	}
	return agentConfig{command: command, flags: append(k3s.FlagsOf(fromFiles), fromUnit...)}, problems
}

func (a agentConfig) dataDir() string {
	return cmp.Or(k3s.LastFlag(a.flags, k3s.FlagDataDir), a.command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)
}

func (a agentConfig) hasToken() bool {
	return a.command.Env["K3S_TOKEN"] != "" || k3s.LastFlag(a.flags, k3s.FlagToken) != ""
}
