package agent

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const installExecName = "INSTALL_K3S_EXEC"

// extraFlags are the flags that the settings add to wgjoin's own.
type extraFlags struct {
	flags []k3s.Flag
	// expected are flags in INSTALL_K3S_EXEC that wgjoin sets itself. The shell recipe has them
	// there, so they pass if they agree. They are not saved: a public IP does not last.
	expected []k3s.Flag
	// savedK3sArgs is k3s-arg with INSTALL_K3S_EXEC added, if that added anything.
	savedK3sArgs []string
}

// governedBy returns the setting that decides a flag which wgjoin sets itself, or "" for any other flag.
func governedBy(flag k3s.Flag) settings.Name {
	switch subject, _ := flag.Subject(); subject {
	case k3s.FlagServer:
		return settings.Server
	case k3s.FlagToken, k3s.FlagTokenFile:
		return settings.TokenFile
	case k3s.FlagNodeName, k3s.FlagWithNodeID:
		return settings.NodeName
	case k3s.FlagNodeIP:
		return settings.WGConfig
	case k3s.FlagNodeExternalIP:
		return settings.NodeExternalIP
	case k3s.FlagFlannelIface:
		return settings.WGInterface
	case k3s.FlagProviderID:
		return settings.ProviderID
	default:
		return ""
	}
}

func checkExtra(flag k3s.Flag, forInstaller bool) error {
	if setting := governedBy(flag); setting != "" {
		subject, _ := flag.Subject()
		return fmt.Errorf("%s is wgjoin's to set; remove it, and use the %s setting", subject, setting)
	}
	if err := textfile.CheckFilled(flag.Value); err != nil {
		return fmt.Errorf("an item %w", err)
	}
	return flag.Check(forInstaller)
}

func parseExtraFlags(c *settings.Checker, installExec []string, forInstaller bool) extraFlags {
	var extra extraFlags
	taken := map[string]k3s.Flag{}
	take := func(field, source string, flag k3s.Flag) (added bool) {
		err := checkExtra(flag, forInstaller)
		first, twice := taken[flag.Key()]
		if err == nil && twice && first != flag {
			err = fmt.Errorf("%q and %q contradict each other; keep one", first.Value, flag.Value)
		}
		c.Problems.Add(field, source, err)
		if err != nil || twice {
			return false
		}
		taken[flag.Key()], extra.flags = flag, append(extra.flags, flag)
		return true
	}

	for _, name := range []settings.Name{settings.NodeLabel, settings.NodeTaint, settings.KubeletArg} {
		for _, item := range c.Layer[name].Items {
			take(string(name), c.Layer[name].Source, k3s.Flag{Name: k3s.FlagName(name), Value: item})
		}
	}
	args := c.Layer[settings.K3sArg]
	flags, err := k3s.ParseFlags(args.Items)
	c.Add(settings.K3sArg, err)
	for _, flag := range flags {
		take(string(settings.K3sArg), args.Source, flag)
	}

	flags, err = k3s.ParseFlags(installExec)
	c.Problems.Add(string(settings.K3sArg), installExecName, err)
	var added []string
	for _, flag := range flags {
		if setting := governedBy(flag); setting != "" && setting != settings.Server && setting != settings.TokenFile {
			extra.expected = append(extra.expected, flag)
		} else if take(string(settings.K3sArg), installExecName, flag) {
			added = append(added, flag.String())
		}
	}
	if len(added) > 0 {
		extra.savedK3sArgs = slices.Concat(args.Items, added)
	}
	return extra
}

// ownFlags are the flags that say who this node is and how it is reached.
func (j *join) ownFlags() []k3s.Flag {
	var flags []k3s.Flag
	add := func(name k3s.FlagName, value string) { flags = append(flags, k3s.Flag{Name: name, Value: value}) }
	if id := string(j.identity.providerID); id != "" && !strings.HasPrefix(id, "k3s://") { // k3s gives those out itself.
		add(k3s.FlagKubeletArg, "provider-id="+id)
	}
	add(k3s.FlagNodeIP, j.access.nodeIP())
	if j.identity.externalIP.IsValid() {
		add(k3s.FlagNodeExternalIP, j.identity.externalIP.String())
	}
	add(k3s.FlagFlannelIface, j.config.link)
	add(k3s.FlagNodeName, j.identity.name)

	if instance := j.config.instance; instance != nil {
		capacity := "on-demand"
		if instance.Spot {
			capacity = "spot"
		}
		add(k3s.FlagNodeLabel, "topology.kubernetes.io/zone="+instance.Zone)
		add(k3s.FlagNodeLabel, "topology.kubernetes.io/region="+instance.Region)
		add(k3s.FlagNodeLabel, "node.kubernetes.io/instance-type="+instance.Type)
		add(k3s.FlagNodeLabel, "node.kubernetes.io/capacity-type="+capacity)
		if len(j.machine.unitFlags) > 0 {
			// A Node that joined without us has the type "k3s" in this label, which k3s copies over the other.
			add(k3s.FlagNodeLabel, "beta.kubernetes.io/instance-type="+instance.Type)
		}
	}
	return flags
}

// agentFlags returns k3s's whole command line, and a note on each flag of the installer's unit that is not in it.
func (j *join) agentFlags() (flags []k3s.Flag, notes []string) {
	// Labels that the operator gives, here or in k3s's own config, win over those from IMDS.
	flags = slices.DeleteFunc(j.ownFlags(), func(own k3s.Flag) bool {
		same := func(f k3s.Flag) bool { return f.Key() == own.Key() }
		return own.Name == k3s.FlagNodeLabel && (slices.ContainsFunc(j.config.flags, same) || slices.ContainsFunc(j.machine.configFlags(), same))
	})
	inForce := slices.Concat(flags, j.config.flags)
	for _, flag := range j.machine.unitFlags {
		subject, value := flag.Subject()
		rival := slices.IndexFunc(inForce, func(f k3s.Flag) bool { return f.Key() == flag.Key() })
		switch setting := governedBy(flag); {
		case setting == settings.TokenFile:
			notes = append(notes, fmt.Sprintf("--%s of k3s-agent.service gives way to wgjoin's token", subject))
		case setting == settings.Server && value == j.access.serverURL():
		case setting != "" && (value != k3s.LastFlag(inForce, subject) || flag.Bare), rival >= 0 && inForce[rival] != flag:
			notes = append(notes, fmt.Sprintf("%s of k3s-agent.service gives way to wgjoin's settings", flag))
		case setting == "" && rival < 0:
			flags, inForce = append(flags, flag), append(inForce, flag)
		}
	}
	return append(flags, j.config.flags...), notes
}

// checkExpected reports the flags in INSTALL_K3S_EXEC that differ from what wgjoin sets.
func (j *join) checkExpected() (problems fault.Problems) {
	own := j.ownFlags()
	for _, flag := range j.config.expected {
		if subject, value := flag.Subject(); value != k3s.LastFlag(own, subject) || flag.Bare {
			problems.Add(string(settings.K3sArg), installExecName, errors.New(
				flag.String()+" is not what wgjoin would set; remove it, and if it is right, use the "+string(governedBy(flag))+" setting"))
		}
	}
	return problems
}
