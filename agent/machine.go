package agent

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/install"
	"github.com/wgjoin/wgjoin/internal/k3sflags"
	"github.com/wgjoin/wgjoin/internal/k3shost"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// machine is what k3s, and whoever installed it, have left here.
type machine struct {
	agent       k3shost.Agent
	certificate *tls.Certificate
	certName    string
	k3sConfig   []k3shost.Setting

	// foreignUnit says that k3s-agent.service is not ours; unitFlags and unitName are its say.
	foreignUnit bool
	unitFlags   []k3sflags.Flag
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
	m.binary, m.hasBinary = install.FindK3s(string(r), command)

	var unitFlags []k3sflags.Flag
	if len(command.Words) > 0 {
		unitFlags, err = k3sflags.Parse(command.Words[1:])
	}
	// Without start-k3s the unit is made from our install env, so it has nothing to add to that.
	if cfg.startK3s {
		m.unitFlags = unitFlags
		m.unitName = cmp.Or(k3sflags.Last(unitFlags, k3sflags.NodeName), command.Env["K3S_NODE_NAME"])
		problems.Add("ExecStart", string(systemd.K3sAgent), err)
	}

	flags := slices.Concat(unitFlags, cfg.flags)
	path := cmp.Or(command.Env["K3S_CONFIG_FILE"], k3sflags.Last(flags, k3sflags.Config), k3shost.DefaultConfig)
	if m.k3sConfig, err = k3shost.ReadConfig(r.at(path)); !errors.Is(err, fs.ErrPermission) {
		problems.Add("k3s's config", "", err)
	}
	m.agent = k3shost.Agent{Root: string(r), DataDir: cmp.Or(
		k3sflags.Last(slices.Concat(m.configFlags(), flags), k3sflags.DataDir), command.Env["K3S_DATA_DIR"], k3shost.DefaultDataDir)}
	m.certificate, m.certName = m.agent.Certificate()
	return m, append(problems, m.conflicts(cfg)...)
}

func (m *machine) configFlags() []k3sflags.Flag {
	flags := make([]k3sflags.Flag, len(m.k3sConfig))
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
		case k3sflags.NodeIP, k3sflags.TokenFile: // k3s would take node-ip twice, and stop.
			clash = true
		case k3sflags.WithNodeID:
			clash = value != "false"
		case k3sflags.ProviderID:
			clash, advice = !cfg.providerID.set || cfg.providerID.value != "", ", or set provider-id: none"
		case k3sflags.NodeExternalIP:
			clash = cfg.externalIP.value.IsValid() || !cfg.externalIP.set && cfg.instance != nil
			advice = ", or set node-external-ip: none"
		case k3sflags.FlannelIface:
			clash = value != cfg.link
		case k3sflags.NodeName:
			clash = cfg.nodeName != "" && value != cfg.nodeName
		case k3sflags.Server: // k3s's files win over the install env's variables.
			server, err := parseServer(value)
			clash = cfg.static.server == nil || err != nil || *server != *cfg.static.server
		case k3sflags.Token:
			clash = value != cfg.static.token.Reveal()
		case k3sflags.NodeTaint: // The API server refuses a Node with the same taint twice.
			clash = slices.ContainsFunc(cfg.flags, func(f k3sflags.Flag) bool { return f.Key() == setting.Key() })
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
