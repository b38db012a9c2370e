package spec

import (
	"net/url"
	"slices"

	"github.com/wgjoin/wgjoin/internal/k3s"
)

// InstalledEnv is what k3s has been given, and what it has learned by itself.
//
// wgjoin asks any server that answers. k3s finds the other servers by itself, and a change of the one in its env
// restarts it. So that server changes only when k3s knows of none that is left.
type InstalledEnv struct {
	// Flags and Server are in the install env on disk. A first join has neither.
	Flags  []k3s.Flag
	Server string
	// Balancer is the list of servers that k3s keeps.
	Balancer k3s.Balancer
}

// Servers returns the access's servers, beginning with the one that k3s has if that is among them.
func (e InstalledEnv) Servers(access Access) []*url.URL { return Preferring(access.Servers, e.Server) }

// ServerFor returns the server to put in the install env, given one that has answered.
func (e InstalledEnv) ServerFor(access Access, answering *url.URL) string {
	if access.Lease != nil && e.knowsAnother(access.Servers) {
		return e.Server
	}
	return answering.String()
}

func (e InstalledEnv) knowsAnother(servers []*url.URL) bool {
	if e.Server == "" || e.Balancer.ServerURL != e.Server { // k3s ignores a list that it made for another server.
		return false
	}
	for _, server := range servers {
		if server.String() != e.Server && slices.Contains(e.Balancer.ServerAddresses, server.Host) {
			return true
		}
	}
	return false
}

// Abandons returns the server that k3s would be restarted to leave, though it is still a hub's, or nil.
func (e InstalledEnv) Abandons(access Access, answering *url.URL) *url.URL {
	i := indexOfServer(access.Servers, e.Server)
	if i < 0 || e.ServerFor(access, answering) == e.Server {
		return nil
	}
	return access.Servers[i]
}
