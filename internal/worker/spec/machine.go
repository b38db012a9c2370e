package spec

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// Machine is what k3s, and whoever installed it, have left here.
type Machine struct {
	Hostname, Hardware string
	Size               Size
	Kubelet            k3s.KubeletLimits
	// K3sHasRun says that its links may be there.
	K3sHasRun bool
	Agent     k3s.Agent
	K3sConfig []k3s.Setting
	// Certificate is the kubelet's, and CertName the node that it is for.
	Certificate       *tls.Certificate
	CertName          string
	CertExpires       time.Time
	CertNamesInstance bool
	// ForeignUnit says that k3s-agent.service is not ours. UnitFlags and UnitName are what it sets.
	ForeignUnit bool
	UnitFlags   []k3s.Flag
	UnitName    string
	// EnvFlags and EnvServer are those of the install env as it is on disk.
	EnvFlags  []k3s.Flag
	EnvServer string
	Balancer  k3s.Balancer
	// Binary is where k3s is, or will be if HasBinary is false.
	Binary    string
	HasBinary bool
	// WGQuick says that wg-quick brings the link up at boot.
	WGQuick bool
	// ForeignLink says that it does, or that something else has made the link.
	ForeignLink bool
	// Warnings are of what else on the machine may get in k3s's way.
	Warnings []string
}

// Conflicts reports what k3s's own config and unit say that cannot stand beside wgjoin's flags.
func (m Machine) Conflicts(cfg Settings, instance cloud.Instance) (problems fault.Problems) {
	for _, setting := range m.K3sConfig {
		var clash bool
		var advice string
		subject, value := setting.Subject()
		switch subject {
		case k3s.FlagNodeIP, k3s.FlagTokenFile: // k3s would take node-ip twice, and stop.
			clash = true
		case k3s.FlagWithNodeID:
			clash = setting.On()
		case k3s.FlagProviderID:
			clash, advice = cfg.ProviderID == nil || *cfg.ProviderID != "", ", or set provider-id: none"
		case k3s.FlagNodeExternalIP:
			clash = cfg.ExternalIP != nil && cfg.ExternalIP.IsValid() || cfg.ExternalIP == nil && instance.ID != ""
			advice = ", or set node-external-ip: none"
		case k3s.FlagFlannelIface:
			clash = value != cfg.Interface
		case k3s.FlagNodeName:
			clash = cfg.NodeName != "" && value != cfg.NodeName
		case k3s.FlagServer: // k3s's files win over the install env's variables.
			server, err := parseServer(value)
			clash = cfg.Static.Server == nil || err != nil || *server != *cfg.Static.Server
		case k3s.FlagToken:
			clash = value != cfg.Static.Token.Reveal()
		case k3s.FlagNodeTaint: // The API server refuses a Node with the same taint twice.
			clash = slices.ContainsFunc(cfg.Flags, setting.Rivals)
		}
		what := "it"
		if setting.Name != subject {
			what = "its " + string(setting.Name) + " item"
		}
		if err := setting.CheckVPN(); err != nil {
			problems.Add(string(setting.Name), setting.File, err)
		} else if clash {
			problems.Add(string(subject), setting.File,
				errors.New("is set in k3s's own config and by wgjoin; remove "+what+" from that file"+advice))
		}
	}
	for _, flag := range m.UnitFlags {
		if err := flag.Check(false); err != nil && governedBy(flag) == "" {
			err = fmt.Errorf("cannot take over a flag of this unit: %w", err)
			problems.Add(string(settings.K3sArg), string(systemd.K3sAgent), err)
		}
	}
	problems.Add(string(settings.WGConfig), cfg.Layer[settings.WGConfig].Source, cfg.checkWithoutHooks(m))
	return problems
}
