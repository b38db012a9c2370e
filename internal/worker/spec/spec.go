// Package spec works out what a worker should be, from its settings, its instance and what is on its disk.
// It does no I/O: package sources gathers those.
package spec

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Facts are what is found on and about a machine.
type Facts struct {
	Root     host.Root
	Instance cloud.Instance
	// SettingsOnly says that its user data is settings alone, and so asks nothing of cloud-init.
	SettingsOnly bool
	Machine      Machine
	// Saved and Enrolment are zero on a machine that never joined.
	Saved     state.Node
	Enrolment state.Enrolment
}

// Spec is all that a worker should be. It is made once for each attempt to join.
type Spec struct {
	Settings
	Facts
	// ClonedFrom is the other instance that this disk's identity belongs to, or "". The Facts leave that identity out.
	ClonedFrom string
	Identity   Identity
	// Access is zero while the hub has yet to lease an address.
	Access Access
}

// Access is the way into a cluster.
type Access struct {
	Link *netmap.NetMap
	// Server is the one that wgjoin asks. See K3sServer for the one that k3s is given.
	Server *url.URL
	Token  k3sinstall.Token
	// Network is the lease's word until the preflight has the server's. It is zero until then in a static join.
	Network kube.PodNetwork
	// Lease is nil in a static join. Confirmed says that the hub gave it in this attempt.
	Lease     *protocol.Lease
	Confirmed bool
}

// Make decides who the machine is, and reports every problem with that.
func Make(cfg Settings, facts Facts) (s Spec, err error) {
	s = Spec{Settings: cfg, Facts: facts, Access: cfg.Static, ClonedFrom: facts.ClonedFrom(cfg)}
	if s.ClonedFrom != "" {
		s.Saved = state.Node{Version: state.Version, InstanceID: s.Instance.ID, Downloaded: s.Saved.Downloaded}
		s.Machine.Certificate, s.Machine.CertName, s.Machine.CertExpires = nil, "", time.Time{}
		s.Enrolment, s.Machine.EnvFlags, s.Machine.EnvServer = state.Enrolment{}, nil, ""
	}
	s.Identity, err = decideIdentity(cfg, s.Facts)
	if err != nil {
		return s, err
	}
	trusted := func(f protocol.Fingerprint) bool { return slices.Contains(cfg.Fingerprints, f) }
	known := slices.Concat(s.Enrolment.Fingerprints, s.Enrolment.Trusted())
	if !slices.ContainsFunc(known, trusted) { // It is another hub's.
		s.Enrolment.Lease = nil
	} else if s.Enrolment.Lease != nil { // A known node boots while the hub is down.
		s.Access, err = s.Leased(s.Enrolment)
	}
	return s, cmp.Or(err, s.checkExpected().Err())
}

// Leased returns the access that an enrolment's lease gives.
func (c Settings) Leased(e state.Enrolment) (Access, error) {
	link, linkErr := netmap.FromLease(e.Keys.Tunnel(), *e.Lease)
	server, serverErr := parseServer(e.Lease.Server)
	token, tokenErr := k3sinstall.ParseToken(e.Token)
	for _, hub := range e.Lease.Several() {
		_, err := parseServer(hub.Server)
		serverErr = cmp.Or(serverErr, err)
	}
	if err := errors.Join(linkErr, serverErr, tokenErr); err != nil {
		const what = "the hub's lease cannot be used"
		return Access{}, &fault.Error{Kind: fault.Final, What: what, Why: err.Error(), Fix: "upgrade wgjoin here"}
	}
	link.MTU = cmp.Or(c.MTU, link.MTU)
	network := kube.PodNetwork{Pods: e.Lease.PodRanges, Services: e.Lease.ServiceRanges}
	return Access{Link: link, Server: server, Token: token, Network: network, Lease: e.Lease}, nil
}

// Remember returns saved with the spec's decisions in it.
func (s Spec) Remember(saved state.Node) state.Node {
	if saved.Version == 0 && s.Instance.ID == "" {
		saved.Hardware = s.Machine.Hardware
	}
	saved.Version, saved.InstanceID = state.Version, cmp.Or(s.Instance.ID, saved.InstanceID)
	saved.Name, saved.ProviderID, saved.ExternalIP = s.Identity.Name, s.Identity.ProviderID, s.Identity.ExternalIP
	saved.Interface, saved.DataDir, saved.StartK3s = s.Interface, s.Machine.Agent.DataDir, s.StartK3s
	saved.Hub, saved.Reserves = cmp.Or(s.Hubs...), s.reserves()
	if s.Access.Link != nil {
		saved.Server, saved.Address = s.K3sServer(), s.Access.Link.Address()
	}
	return saved
}

// Env returns the install env. Only a dry run asks for it before the hub has leased an address.
func (s Spec) Env() k3sinstall.Env {
	flags, _ := s.AgentFlags()
	env := k3sinstall.Env{Server: "https://HUB-ADDRESS:6443", Token: s.Access.Token, Args: settings.Texts(flags)}
	if s.Access.Server != nil {
		env.Server = s.K3sServer()
	}
	if !s.StartK3s {
		env.Version, env.Channel = s.Release.Version, s.Release.Channel
	}
	return env
}

// Launch returns what k3s would be started with, on a link of this ifindex and MTU.
func (s Spec) Launch(index, mtu int) state.Launch {
	flags, _ := s.AgentFlags()
	flags = slices.DeleteFunc(flags, func(f k3s.Flag) bool { return governedBy(f) == settings.ProviderID })
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	return state.Launch{
		Running: digest(fmt.Sprintln(s.Machine.Binary, s.Env().Server, flags, index, mtu)),
		Joining: digest(fmt.Sprintln(s.Access.Token.Reveal(), s.Identity.ProviderID)),
	}
}

// Preflight returns the checks of the server. What was saved of a lease may be out of date, so it is not relied on.
func (s Spec) Preflight() k3sinstall.Preflight {
	p := k3sinstall.Preflight{Server: s.Access.Server, Token: s.Access.Token, NodeName: s.Identity.Name}
	if s.Machine.CertName == s.Identity.Name {
		p.Certificate = s.Machine.Certificate
	}
	if s.Access.Confirmed {
		p.CA, p.Version = []byte(s.Access.Lease.CA), s.Access.ServerVersion()
	}
	return p
}

// ServerVersion is what the hub has told, or zero.
func (a Access) ServerVersion() k3sinstall.Version {
	version, _ := k3sinstall.ParseVersion(cmp.Or(a.Lease, &protocol.Lease{}).K3sVersion)
	return version
}

// NodeReader returns a reader of the worker's own Node.
func (s Spec) NodeReader() *k3s.NodeReader {
	return &k3s.NodeReader{Agent: s.Machine.Agent, Servers: s.Access.Servers(), Name: s.Identity.Name}
}

// Warnings name what has no effect, or may go wrong.
func (s Spec) Warnings() (warnings []string) {
	if !s.Machine.WGQuick {
		warnings = s.IgnoredKeys()
	}
	_, notes := s.AgentFlags()
	notes = slices.Concat(s.LinkWarnings(s.Machine), s.Machine.Warnings, notes)
	if s.ClonedFrom != "" && !s.Enrols() {
		notes = append(notes, "if instance "+s.ClonedFrom+
			" still runs with the same wg-config, the two will take the tunnel from each other")
	}
	return append(append(warnings, notes...), s.SourceWarnings...)
}
