package spec

import (
	"errors"
	"net/url"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Access is the way into a cluster.
type Access struct {
	// Link is nil in the zero Access.
	Link *netmap.NetMap
	// Servers are the k3s servers, one for each hub. The server of the hub that gave the lease comes first.
	Servers []*url.URL
	Token   k3sinstall.Token
	// Network is the cluster's as the lease gives it. It is zero in a static join.
	Network kube.PodNetwork
	// Lease is nil in a static join.
	Lease *protocol.Lease
	// Confirmed says that the hub gave the lease in this attempt.
	Confirmed bool
}

// LeasedAccess returns the access that an enrolment's lease gives. An mtu other than 0 replaces the lease's.
func LeasedAccess(enrolment state.Enrolment, mtu int) (Access, error) {
	lease := enrolment.Lease
	link, linkErr := netmap.FromLease(enrolment.Keys.Tunnel(), *lease)
	servers, serversErr := ServersOf(lease)
	token, tokenErr := k3sinstall.ParseToken(enrolment.Token)
	if err := errors.Join(linkErr, serversErr, tokenErr); err != nil {
		return Access{}, fault.Refusal("", "the hub's lease cannot be used", "upgrade wgjoin here").Because(err)
	}

	if mtu != 0 {
		link.MTU = mtu
	}
	return Access{
		Link:    link,
		Servers: servers,
		Token:   token,
		Network: kube.PodNetwork{Pods: lease.PodRanges, Services: lease.ServiceRanges},
		Lease:   lease,
	}, nil
}

// ServersOf returns the k3s server of each hub of a lease, beginning with the hub that gave it.
func ServersOf(lease *protocol.Lease) ([]*url.URL, error) {
	var servers []*url.URL
	for _, hub := range lease.AllHubs() {
		server, err := parseServer(hub.Server)
		if err != nil {
			return nil, err
		}
		servers = append(servers, server)
	}
	return Preferring(servers, lease.Server), nil
}

// Preferring returns the servers with the one at this URL first, if it is among them.
func Preferring(servers []*url.URL, first string) []*url.URL {
	i := indexOfServer(servers, first)
	if i < 0 {
		return servers
	}
	return slices.Concat(servers[i:i+1], servers[:i], servers[i+1:])
}

func indexOfServer(servers []*url.URL, text string) int {
	return slices.IndexFunc(servers, func(server *url.URL) bool { return server.String() == text })
}

// ServerVersion is the version of k3s that the hub has told, or zero.
func (a Access) ServerVersion() k3sinstall.Version {
	if a.Lease == nil {
		return k3sinstall.Version{}
	}
	version, _ := k3sinstall.ParseVersion(a.Lease.K3sVersion) // A version that is no k3s release counts as unknown.
	return version
}

// Preflight returns the checks of one server. A saved lease may be out of date, so its CA is not relied on.
func (s Spec) Preflight(access Access, server *url.URL) k3sinstall.Preflight {
	preflight := k3sinstall.Preflight{Server: server, Token: access.Token, NodeName: s.Identity.Name}
	if s.Machine.CertName == s.Identity.Name {
		preflight.Certificate = s.Machine.Certificate
	}
	if access.Confirmed {
		preflight.CA = []byte(access.Lease.CA)
		preflight.Version = access.ServerVersion()
	}
	return preflight
}

// NodeReader returns a reader of the worker's own Node, which asks the first server first.
func (s Spec) NodeReader(access Access, first *url.URL) *k3s.NodeReader {
	return &k3s.NodeReader{
		Agent:   s.Machine.Agent,
		Servers: Preferring(access.Servers, first.String()),
		Name:    s.Identity.Name,
	}
}
