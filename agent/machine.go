package agent

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// machine is what k3s, and whoever installed it, have left here.
type machine struct {
	agent       k3s.Agent
	certificate *tls.Certificate
	certName    string
	k3sConfig   []k3s.Setting

	// foreignUnit says that k3s-agent.service is not ours; unitFlags and unitName are its say.
	foreignUnit bool
	unitFlags   []k3s.Flag
	unitName    string

	// binary is where k3s is, or will be if hasBinary is false.
	binary    string
	hasBinary bool
}

func survey(r root, cfg *config) (*machine, fault.Problems) {
	var problems fault.Problems
	command, err := systemd.K3sAgent.Command(string(r))
	problems.Add(string(systemd.K3sAgent), "", err)
	m := &machine{foreignUnit: command.Foreign}
	m.binary, m.hasBinary = host.FindK3s(host.Root(r), command)

	var unitFlags []k3s.Flag
	if len(command.Words) > 0 {
		unitFlags, err = k3s.ParseFlags(command.Words[1:])
	}
	// Without start-k3s the unit is made from our install env, so it has nothing to add to that.
	if cfg.startK3s {
		m.unitFlags = unitFlags
		m.unitName = cmp.Or(k3s.LastFlag(unitFlags, k3s.FlagNodeName), command.Env["K3S_NODE_NAME"])
		problems.Add("ExecStart", string(systemd.K3sAgent), err)
	}

	flags := slices.Concat(unitFlags, cfg.flags)
	path := cmp.Or(command.Env["K3S_CONFIG_FILE"], k3s.LastFlag(flags, k3s.FlagConfig), k3s.DefaultConfig)
	if m.k3sConfig, err = k3s.ReadConfig(r.at(path)); !errors.Is(err, fs.ErrPermission) {
		problems.Add("k3s's config", "", err)
	}
	m.agent = k3s.Agent{Root: string(r), DataDir: cmp.Or(
		k3s.LastFlag(slices.Concat(m.configFlags(), flags), k3s.FlagDataDir), command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)}
	m.certificate, m.certName = m.agent.Certificate()
	return m, append(problems, m.conflicts(cfg)...)
}

func (m *machine) configFlags() []k3s.Flag {
	flags := make([]k3s.Flag, len(m.k3sConfig))
	for i, setting := range m.k3sConfig {
		flags[i] = setting.Flag
	}
	return flags
}

// conflicts reports what k3s's own config and unit say that cannot stand beside wgjoin's flags.
func (m *machine) conflicts(cfg *config) (problems fault.Problems) {
	for _, setting := range m.k3sConfig {
		subject, value := setting.Subject()
		advice := ""
		var clash bool
		switch subject {
		case k3s.FlagNodeIP, k3s.FlagTokenFile: // k3s would take node-ip twice, and stop.
			clash = true
		case k3s.FlagWithNodeID:
			clash = value != "false"
		case k3s.FlagProviderID:
			clash, advice = !cfg.providerID.set || cfg.providerID.value != "", ", or set provider-id: none"
		case k3s.FlagNodeExternalIP:
			clash = cfg.externalIP.value.IsValid() || !cfg.externalIP.set && cfg.instance != nil
			advice = ", or set node-external-ip: none"
		case k3s.FlagFlannelIface:
			clash = value != cfg.link
		case k3s.FlagNodeName:
			clash = cfg.nodeName != "" && value != cfg.nodeName
		case k3s.FlagServer: // k3s's files win over the install env's variables.
			server, err := parseServer(value)
			clash = cfg.static.server == nil || err != nil || *server != *cfg.static.server
		case k3s.FlagToken:
			clash = value != cfg.static.token.Reveal()
		case k3s.FlagNodeTaint: // The API server refuses a Node with the same taint twice.
			clash = slices.ContainsFunc(cfg.flags, func(f k3s.Flag) bool { return f.Key() == setting.Key() })
		default:
		}
		if clash {
			problems.Add(string(subject), setting.File, errors.New("is set in k3s's own config and by wgjoin; remove it from that file"+advice))
		}
	}
	for _, flag := range m.unitFlags {
		if governedBy(flag) != "" {
			continue
		}
		if err := flag.Check(false); err != nil {
			problems.Add(string(settings.K3sArg), string(systemd.K3sAgent), fmt.Errorf("cannot take over a flag of this unit: %w", err))
		}
	}
	return problems
}
