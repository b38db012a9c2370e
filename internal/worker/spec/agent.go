package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// AgentConfig is what k3s's agent is started with, and what node.json records of that.
type AgentConfig struct {
	Identity Identity
	// Flags are k3s's whole command line. Notes name each flag of the installer's unit that is not among them.
	Flags []k3s.Flag
	Notes []string
	// Server and Address are zero until there is an Access.
	Server  string
	Address netip.Addr

	token   k3sinstall.Token
	binary  string
	release host.Release
	record  state.Node
}

// AgentConfig combines the Spec with what the steps have found. With a nil server, it takes the first to be asked.
func (s Spec) AgentConfig(identity Identity, access Access, answering *url.URL) AgentConfig {
	config := AgentConfig{Identity: identity, token: access.Token, binary: s.Machine.Binary}
	if access.Link != nil {
		if answering == nil {
			answering = s.Machine.Env.Servers(access)[0]
		}
		config.Server = s.Machine.Env.ServerFor(access, answering)
		config.Address = access.Link.Address()
	}
	config.Flags, config.Notes = s.agentFlags(s.ownFlags(identity, access), answering)
	if !s.StartK3s { // Whoever installs k3s from the env needs to know which.
		config.release = s.Release
	}

	config.record = state.Node{
		InstanceID: s.Instance.ID,
		Interface:  s.Interface,
		DataDir:    s.Machine.Agent.DataDir,
		StartK3s:   s.StartK3s,
		Reserves:   s.reserves(),
	}
	if len(s.Hubs) > 0 {
		config.record.Hub = s.Hubs[0]
	}
	if !s.InCloud() {
		config.record.Hardware = s.Machine.Hardware
	}
	return config
}

// KnownAgent is the AgentConfig as far as it is known without asking the hub or the server.
func (s Spec) KnownAgent() AgentConfig { return s.AgentConfig(s.Identity, s.KnownAccess, nil) }

// Remember returns saved with the config's decisions in it.
func (c AgentConfig) Remember(saved state.Node) state.Node {
	if saved.Version == 0 {
		saved.Hardware = c.record.Hardware
	}
	saved.Version = state.Version
	saved.InstanceID = cmp.Or(c.record.InstanceID, saved.InstanceID)
	saved.Name = c.Identity.Name
	saved.ProviderID = c.Identity.ProviderID
	saved.ExternalIP = c.Identity.ExternalIP
	saved.Hub = c.record.Hub
	saved.Interface = c.record.Interface
	saved.DataDir = c.record.DataDir
	saved.StartK3s = c.record.StartK3s
	saved.Reserves = c.record.Reserves
	if c.Server != "" {
		saved.Server = c.Server
		saved.Address = c.Address
	}
	return saved
}

// Env returns the install env. Only a dry run asks for it before the hub has leased an address.
func (c AgentConfig) Env() k3sinstall.Env {
	return k3sinstall.Env{
		Server:  cmp.Or(c.Server, "https://HUB-ADDRESS:6443"),
		Token:   c.token,
		Args:    settings.Texts(c.Flags),
		Version: c.release.Version,
		Channel: c.release.Channel,
	}
}

// Launch returns the digests of what k3s would be started with, on a link of this ifindex and MTU.
func (c AgentConfig) Launch(index, mtu int) state.Launch {
	isProviderID := func(flag k3s.Flag) bool { return governedBy(flag) == settings.ProviderID }
	flags := slices.DeleteFunc(slices.Clone(c.Flags), isProviderID)
	return state.Launch{
		Running: digest(fmt.Sprintln(c.binary, c.Env().Server, flags, index, mtu)),
		Joining: digest(fmt.Sprintln(c.token.Reveal(), c.Identity.ProviderID)),
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// ownFlags are the flags that say who this node is and how it is reached.
func (s Spec) ownFlags(identity Identity, access Access) []k3s.Flag {
	var flags []k3s.Flag
	providerID := string(identity.ProviderID)
	if providerID != "" && !strings.HasPrefix(providerID, "k3s://") { // k3s gives IDs of that form itself.
		flags = append(flags, k3s.Flag{Name: k3s.FlagKubeletArg, Value: "provider-id=" + providerID})
	}

	nodeIPs := "LEASED-ADDRESS"
	if access.Link != nil {
		nodeIPs = strings.Join(settings.Texts(access.Link.NodeIPs()), ",")
	}
	flags = append(flags, k3s.Flag{Name: k3s.FlagNodeIP, Value: nodeIPs})
	if identity.ExternalIP.IsValid() {
		flags = append(flags, k3s.Flag{Name: k3s.FlagNodeExternalIP, Value: identity.ExternalIP.String()})
	}

	flags = append(flags,
		k3s.Flag{Name: k3s.FlagFlannelIface, Value: s.Interface},
		k3s.Flag{Name: k3s.FlagNodeName, Value: identity.Name},
	)
	return append(flags, s.instanceLabels()...)
}

// instanceLabels are the flags for the labels that describe the instance.
func (f Facts) instanceLabels() []k3s.Flag {
	var flags []k3s.Flag
	for _, label := range f.Instance.Labels {
		flags = append(flags, k3s.Flag{Name: k3s.FlagNodeLabel, Value: label})
	}
	if len(f.Machine.UnitFlags) == 0 {
		return flags
	}

	// A Node that joined without wgjoin has the type "k3s" in the older label, which k3s copies over the newer.
	for _, label := range f.Instance.Labels {
		if kind, found := strings.CutPrefix(label, "node.kubernetes.io/instance-type="); found {
			flags = append(flags, k3s.Flag{Name: k3s.FlagNodeLabel, Value: "beta.kubernetes.io/instance-type=" + kind})
		}
	}
	return flags
}

// agentFlags returns k3s's whole command line, and a note on each flag of the installer's unit that is not in it.
func (s Spec) agentFlags(own []k3s.Flag, server *url.URL) ([]k3s.Flag, []string) {
	// Labels that the operator gives, here or in k3s's own config, win over the cloud's.
	operators := slices.Concat(s.Flags, k3s.FlagsOf(s.Machine.K3sConfig))
	own = slices.DeleteFunc(own, func(flag k3s.Flag) bool {
		return flag.Name == k3s.FlagNodeLabel && slices.ContainsFunc(operators, flag.ConflictsWith)
	})
	own = append(own, s.reservations()...)

	taken, notes := takeOver(s.Machine.UnitFlags, slices.Concat(own, s.Flags), server)
	return slices.Concat(own, taken, s.Flags), notes
}

// takeOver returns the flags of the installer's unit that can stand beside the ones in force, and a note on each flag
// that gives way.
func takeOver(unitFlags, inForce []k3s.Flag, server *url.URL) ([]k3s.Flag, []string) {
	var taken []k3s.Flag
	var notes []string
	for _, flag := range unitFlags {
		subject, value := flag.Subject()
		setting := governedBy(flag)
		rival := slices.IndexFunc(inForce, flag.ConflictsWith)
		differsFromOurs := setting != "" && (flag.Bare || value != k3s.LastFlag(inForce, subject))
		differsFromRival := rival >= 0 && inForce[rival] != flag

		switch {
		case setting == settings.TokenFile:
			notes = append(notes, fmt.Sprintf("--%s of k3s-agent.service gives way to wgjoin's token", subject))
		case setting == settings.Server && server != nil && value == server.String():
			// The install env names the same server.
		case differsFromOurs || differsFromRival:
			notes = append(notes, fmt.Sprintf("%s of k3s-agent.service gives way to wgjoin's settings", flag))
		case setting == "" && rival < 0:
			taken = append(taken, flag)
			inForce = append(inForce, flag)
		}
	}
	return taken, notes
}
