package spec

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// Machine is what k3s, and whoever installed it, have left here.
type Machine struct {
	Hostname string
	Hardware string
	Size     Size
	Kubelet  k3s.KubeletLimits
	// K3sHasRun says that k3s's links may be there.
	K3sHasRun bool
	Agent     k3s.Agent
	K3sConfig []k3s.Setting
	// Certificate is the kubelet's, and CertName the node that it is for.
	Certificate       *tls.Certificate
	CertName          string
	CertExpires       time.Time
	CertNamesInstance bool
	// ForeignUnit says that k3s-agent.service is not wgjoin's. UnitFlags and UnitName are what that unit sets.
	ForeignUnit bool
	UnitFlags   []k3s.Flag
	UnitName    string
	Env         InstalledEnv
	// Binary is where k3s is, or will be if HasBinary is false.
	Binary    string
	HasBinary bool
	// WGQuick says that wg-quick brings the link up at boot.
	WGQuick bool
	// ForeignLink says that wg-quick does so, or that something else has made the link.
	ForeignLink bool
	// Warnings are of what else on the machine may get in k3s's way.
	Warnings []string
}

// Conflicts reports what k3s's own config and unit say that cannot stand beside wgjoin's flags.
func (f Facts) Conflicts(cfg Settings) fault.Problems {
	var problems fault.Problems
	for _, setting := range f.Machine.K3sConfig {
		if err := setting.CheckVPN(); err != nil {
			problems.Add(string(setting.Name), setting.File, err)
		} else if clashes(setting, cfg, f.InCloud()) {
			subject, _ := setting.Subject()
			problems.Add(string(subject), setting.File, explainClash(setting))
		}
	}

	for _, flag := range f.Machine.UnitFlags {
		if err := flag.Check(false); err != nil && governedBy(flag) == "" {
			err = fmt.Errorf("cannot take over a flag of this unit: %w", err)
			problems.Add(string(settings.K3sArg), string(systemd.K3sAgent), err)
		}
	}

	// wg-quick runs the hooks of its own links, and a node that has joined has found some way without them.
	if !f.Machine.ForeignLink && f.Machine.CertName == "" {
		problems.Add(string(settings.WGConfig), cfg.Layer[settings.WGConfig].Source, cfg.Static.checkWithoutHooks())
	}
	return problems
}

// clashes reports whether a setting in k3s's own config contradicts a flag that wgjoin gives.
func clashes(setting k3s.Setting, cfg Settings, inCloud bool) bool {
	subject, value := setting.Subject()
	switch subject {
	case k3s.FlagNodeIP, k3s.FlagTokenFile: // k3s would take node-ip twice, and stop.
		return true
	case k3s.FlagWithNodeID:
		return setting.On()
	case k3s.FlagProviderID:
		return cfg.ProviderID == nil || *cfg.ProviderID != ""
	case k3s.FlagNodeExternalIP:
		if cfg.ExternalIP == nil {
			return inCloud
		}
		return cfg.ExternalIP.IsValid()
	case k3s.FlagFlannelIface:
		return value != cfg.Interface
	case k3s.FlagNodeName:
		return cfg.NodeName != "" && value != cfg.NodeName
	case k3s.FlagServer: // k3s's files win over the install env's variables.
		server, err := parseServer(value)
		return err != nil || cfg.Static.Server == nil || *server != *cfg.Static.Server
	case k3s.FlagToken:
		return value != cfg.Static.Token.Reveal()
	case k3s.FlagNodeTaint: // The API server refuses a Node with the same taint twice.
		return slices.ContainsFunc(cfg.Flags, setting.ConflictsWith)
	default:
		return false
	}
}

func explainClash(setting k3s.Setting) error {
	subject, _ := setting.Subject()
	what := "it"
	if setting.Name != subject {
		what = "its " + string(setting.Name) + " item"
	}

	text := "is set in k3s's own config and by wgjoin; remove " + what + " from that file"
	if subject == k3s.FlagProviderID || subject == k3s.FlagNodeExternalIP {
		text += ", or set " + string(governedBy(setting.Flag)) + ": none"
	}
	return errors.New(text)
}
