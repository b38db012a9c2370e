package spec

import (
	"net/netip"
	"net/url"
	"slices"

	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// With several hubs there are several k3s servers. wgjoin asks any that answers: the Access's Server. k3s finds the
// others by itself, so the one in its env need change only when it knows of none that is left.

// Leased is the Settings' own, beginning with the server that k3s has if that is a hub's.
func (s Spec) Leased(e state.Enrolment) (Access, error) {
	access, err := s.Settings.Leased(e)
	if kept := s.keptServer(access); kept != nil {
		access.Server = kept
	}
	return access, err
}

// keptServer returns the server in the install env on disk, or nil unless it is one of the access's.
func (s Spec) keptServer(access Access) *url.URL {
	for _, server := range access.Servers() {
		if server.String() == s.Machine.EnvServer {
			return server
		}
	}
	return nil
}

// Servers returns all that there are, beginning with Server.
func (a Access) Servers() []*url.URL {
	if a.Server == nil {
		return nil
	}
	return a.Lease.Servers(a.Server)
}

// At returns the spec with this server as the one to ask.
func (s Spec) At(server *url.URL) Spec {
	s.Access.Server = server
	return s
}

// K3sServer returns the server for the install env. A change of it restarts k3s.
func (s Spec) K3sServer() string {
	kept, known := s.Machine.EnvServer, s.Machine.Balancer
	knowsAnother := slices.ContainsFunc(s.Access.Servers(), func(server *url.URL) bool {
		return server.String() != kept && slices.Contains(known.ServerAddresses, server.Host)
	})
	if s.Access.Lease != nil && kept != "" && known.ServerURL == kept && knowsAnother {
		return kept
	}
	return s.Access.Server.String()
}

// Abandons returns the server that k3s would be restarted to leave, though it is still a hub's, or nil.
func (s Spec) Abandons() *url.URL {
	if s.K3sServer() == s.Machine.EnvServer {
		return nil
	}
	return s.keptServer(s.Access)
}

// Hubs returns the addresses on the tunnel of several hubs, or nil.
func (a Access) Hubs() []netip.Addr { return a.Lease.HubAddresses() }
