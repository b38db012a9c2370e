package sources

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// survey reads what k3s, and whoever installed it, have left on the machine.
func survey(root host.Root, cfg spec.Settings, instance cloud.Instance) (m spec.Machine, problems fault.Problems) {
	command, err := systemd.K3sAgent.Command(string(root))
	problems.Add(string(systemd.K3sAgent), "", err)
	m.Hostname, _ = os.Hostname() // If it is needed, the check of the node's name says that there is none.
	m.ForeignUnit, m.WGQuick = command.Foreign, systemd.WGQuick(cfg.Interface).Enabled(string(root))
	m.Binary, m.HasBinary = host.FindK3s(root, command)
	m.ForeignLink, m.Warnings = host.RunByOthers(root, cfg.Interface), host.Warnings(root)
	unitFlags, err := k3s.ParseCommand(command.Words, k3s.RoleAgent)
	if cfg.StartK3s { // Otherwise the unit is made from our install env, and has nothing to add to that.
		m.UnitFlags = unitFlags
		m.UnitName = cmp.Or(k3s.LastFlag(unitFlags, k3s.FlagNodeName), command.Env["K3S_NODE_NAME"])
		problems.Add("ExecStart", string(systemd.K3sAgent), err)
		problems = append(problems, host.Rivals(root, systemd.K3sAgent, k3s.RoleAgent)...)
	}
	problems = append(problems, host.VPNVariables(systemd.K3sAgent, command)...)
	flags := slices.Concat(unitFlags, cfg.Flags)
	path := cmp.Or(command.Env["K3S_CONFIG_FILE"], k3s.LastFlag(flags, k3s.FlagConfig), k3s.DefaultConfig)
	m.K3sConfig, err = k3s.ReadConfig(root.At(path))
	problems.Add("k3s's config", "", host.UnlessUnprivileged(err))
	dataDir := k3s.LastFlag(slices.Concat(k3s.FlagsOf(m.K3sConfig), flags), k3s.FlagDataDir)
	m.Agent = k3s.Agent{Root: string(root), DataDir: cmp.Or(dataDir, command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)}
	m.Certificate, m.CertName = m.Agent.Certificate()
	if m.Certificate != nil {
		m.CertExpires = m.Certificate.Leaf.NotAfter
	}
	m.Size, m.Kubelet = size(), m.Agent.KubeletLimits(slices.Concat(k3s.FlagsOf(m.K3sConfig), m.UnitFlags, cfg.Flags))
	if env, err := os.ReadFile(root.At(host.EnvFile)); err == nil { // A first join has none.
		_, exec, _ := strings.Cut(string(env), "INSTALL_K3S_EXEC='")
		exec, _, _ = strings.Cut(exec, "'")
		m.EnvFlags, _ = k3s.ParseFlags(strings.Fields(exec)) // One that is damaged is written anew.
		_, server, _ := strings.Cut(string(env), "K3S_URL='")
		m.EnvServer, _, _ = strings.Cut(server, "'")
		m.Balancer = m.Agent.Balancer()
	}
	m.Hardware, m.K3sHasRun = host.Hardware(), m.Agent.HasRun()
	m.CertNamesInstance = Provider(cfg).IsInstanceID(m.CertName)
	return m, append(problems, m.Conflicts(cfg, instance)...)
}

// Here asks the cloud briefly, if the settings can tell which.
func (s Sources) Here(ctx context.Context) spec.Here {
	ctx, cancel := context.WithTimeout(ctx, Brief)
	defer cancel()
	cfg, _ := s.Resolve(s.File())                   // Those that are sound will do.
	instance, _ := Provider(cfg).Instance(ctx, nil) // With no answer, it has no ID.
	last, _ := state.ReadLastJoin(s.Root)
	return spec.Here{InstanceID: instance.ID, JoinedAs: last.Node.InstanceID, Hardware: host.Hardware()}
}
