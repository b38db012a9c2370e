package spec

import (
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
	Flags []k3s.Flag
	// expected are flags in INSTALL_K3S_EXEC that wgjoin sets itself. The shell recipe has them
	// there, so they pass if they agree. They are not saved: a public IP does not last.
	expected []k3s.Flag
	// SavedK3sArgs is k3s-arg with INSTALL_K3S_EXEC added, if that added anything.
	SavedK3sArgs []string
}

// governedBy returns the setting that decides a flag which wgjoin sets itself, or "" for any other flag.
func governedBy(flag k3s.Flag) settings.Name {
	subject, _ := flag.Subject()
	return map[k3s.FlagName]settings.Name{
		k3s.FlagServer: settings.Server, k3s.FlagToken: settings.TokenFile, k3s.FlagTokenFile: settings.TokenFile,
		k3s.FlagNodeName: settings.NodeName, k3s.FlagWithNodeID: settings.NodeName, k3s.FlagNodeIP: settings.WGConfig,
		k3s.FlagNodeExternalIP: settings.NodeExternalIP, k3s.FlagFlannelIface: settings.WGInterface,
		k3s.FlagProviderID: settings.ProviderID,
	}[subject]
}

func checkExtra(flag k3s.Flag, forInstaller bool) error {
	subject, _ := flag.Subject()
	if governedBy(flag) != "" {
		return fmt.Errorf("%s is wgjoin's to set; remove it, and use the %s setting", subject, governedBy(flag))
	}
	if err := textfile.CheckFilled(flag.Value); err != nil {
		return fmt.Errorf("an item %w", err)
	}
	return flag.Check(forInstaller)
}

func parseExtraFlags(c *settings.Checker, installExec []string, forInstaller bool) (extra extraFlags) {
	taken := k3s.FlagSet{}
	take := func(name settings.Name, source string, flag k3s.Flag) (added bool) {
		err := checkExtra(flag, forInstaller)
		if err == nil {
			added, err = taken.Add(flag)
		}
		c.Problems.Add(string(name), source, err)
		if added {
			extra.Flags = append(extra.Flags, flag)
		}
		return added
	}
	for _, name := range []settings.Name{settings.NodeLabel, settings.NodeTaint, settings.KubeletArg} {
		for _, item := range c.Layer[name].Items {
			take(name, c.Layer[name].Source, k3s.Flag{Name: k3s.FlagName(name), Value: item})
		}
	}
	args := c.Layer[settings.K3sArg]
	flags, err := k3s.ParseFlags(args.Items)
	c.Add(settings.K3sArg, err)
	for _, flag := range flags {
		take(settings.K3sArg, args.Source, flag)
	}

	flags, err = k3s.ParseFlags(installExec)
	c.Problems.Add(string(settings.K3sArg), installExecName, err)
	saved := slices.Clone(args.Items)
	for _, flag := range flags {
		if setting := governedBy(flag); setting != "" && setting != settings.Server && setting != settings.TokenFile {
			extra.expected = append(extra.expected, flag)
		} else if take(settings.K3sArg, installExecName, flag) {
			saved = append(saved, flag.String())
			extra.SavedK3sArgs = saved
		}
	}
	return extra
}

// ownFlags are the flags that say who this node is and how it is reached.
func (s Spec) ownFlags() (flags []k3s.Flag) {
	add := func(name k3s.FlagName, value string) { flags = append(flags, k3s.Flag{Name: name, Value: value}) }
	if id := string(s.Identity.ProviderID); id != "" && !strings.HasPrefix(id, "k3s://") { // k3s gives those itself.
		add(k3s.FlagKubeletArg, "provider-id="+id)
	}
	if s.Access.Link != nil {
		add(k3s.FlagNodeIP, strings.Join(settings.Texts(s.Access.Link.NodeIPs()), ","))
	} else {
		add(k3s.FlagNodeIP, "LEASED-ADDRESS")
	}
	if s.Identity.ExternalIP.IsValid() {
		add(k3s.FlagNodeExternalIP, s.Identity.ExternalIP.String())
	}
	add(k3s.FlagFlannelIface, s.Interface)
	add(k3s.FlagNodeName, s.Identity.Name)
	for _, label := range s.Instance.Labels {
		add(k3s.FlagNodeLabel, label)
	}
	for _, label := range s.Instance.Labels {
		// A Node that joined without us has the type "k3s" in the older label, which k3s copies over the newer.
		kind, found := strings.CutPrefix(label, "node.kubernetes.io/instance-type=")
		if found && len(s.Machine.UnitFlags) > 0 {
			add(k3s.FlagNodeLabel, "beta.kubernetes.io/instance-type="+kind)
		}
	}
	return flags
}

// AgentFlags returns k3s's whole command line, and a note on each flag of the installer's unit that is not in it.
func (s Spec) AgentFlags() (flags []k3s.Flag, notes []string) {
	// Labels that the operator gives, here or in k3s's own config, win over the cloud's.
	operators := slices.Concat(s.Flags, k3s.FlagsOf(s.Machine.K3sConfig))
	flags = slices.DeleteFunc(s.ownFlags(), func(own k3s.Flag) bool {
		return own.Name == k3s.FlagNodeLabel && slices.ContainsFunc(operators, own.Rivals)
	})
	flags = append(flags, s.reservations()...)
	inForce := slices.Concat(flags, s.Flags)
	for _, flag := range s.Machine.UnitFlags {
		subject, value := flag.Subject()
		setting, rival := governedBy(flag), slices.IndexFunc(inForce, flag.Rivals)
		switch {
		case setting == settings.TokenFile:
			notes = append(notes, fmt.Sprintf("--%s of k3s-agent.service gives way to wgjoin's token", subject))
		case setting == settings.Server && s.Access.Server != nil && value == s.Access.Server.String():
		case setting != "" && (value != k3s.LastFlag(inForce, subject) || flag.Bare),
			rival >= 0 && inForce[rival] != flag:
			notes = append(notes, fmt.Sprintf("%s of k3s-agent.service gives way to wgjoin's settings", flag))
		case setting == "" && rival < 0:
			flags, inForce = append(flags, flag), append(inForce, flag)
		}
	}
	return append(flags, s.Flags...), notes
}

// checkExpected reports the flags in INSTALL_K3S_EXEC that differ from what wgjoin sets.
func (s Spec) checkExpected() (problems fault.Problems) {
	for _, flag := range s.expected {
		subject, value := flag.Subject()
		own := k3s.LastFlag(s.ownFlags(), subject)
		if first, _, _ := strings.Cut(own, ","); value != own && value != first || flag.Bare { // It may lack IPv6.
			const clash = "%s is not what wgjoin would set; remove it, and if it is right, use the %s setting"
			problems.Add(string(settings.K3sArg), installExecName, fmt.Errorf(clash, flag, governedBy(flag)))
		}
	}
	return problems
}
