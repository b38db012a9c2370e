package api

import (
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Machine is the server that the hub runs on, for what is outside the service's sandbox.
type Machine interface {
	// Describe returns the Offer's K3sFlags, and the plan of the move to etcd.
	Describe(ctx context.Context) (k3sFlags, move []string, _ error)
	// Move sets that move off, unless it is under way. It fails if the last one has.
	Move(ctx context.Context) error
}

var errMoving = &fault.Error{
	Code: protocol.Unavailable, What: "the first hub is moving k3s and its records to etcd",
	Fix: "if this lasts, see there: journalctl -u wgjoin-hub-share -u k3s",
}

// checkApplication returns the hub that the caller would be, if it has the right to.
func (s *Server) checkApplication(who caller, a peerhub.Application) (registry.Hub, error) {
	applicant := registry.Hub{
		Name: a.Name, Key: who.key, Profile: registry.Profile{PublicKey: a.PublicKey, Endpoint: a.Endpoint},
	}
	if endpoint, _ := protocol.ParseAddress(a.Endpoint); endpoint == "" || endpoint != a.Endpoint ||
		!wellFormed(protocol.Request{Name: a.Name, WireGuardKey: a.PublicKey}) {
		return applicant, fault.Refusal(protocol.BadRequest, "the server's name, key or endpoint is malformed", "")
	}
	records, now := s.Store.Snapshot(), time.Now()
	if _, again := records.Arrival(who.key, now); again {
		return applicant, nil
	}
	_, err := records.CheckServerInvite(a.Invite, now)
	if err != nil && !s.limits.failed(who.source, now) {
		return applicant, errSlowDown
	}
	return applicant, err
}

func (s *Server) offer(ctx context.Context, who caller, a peerhub.Application) (offer peerhub.Offer, _ error) {
	applicant, err := s.checkApplication(who, a)
	if err != nil {
		return offer, err
	}
	pool, err := s.Control.Pool(ctx)
	if err != nil {
		return offer, err
	}
	records := s.Store.Snapshot()
	if !records.Shared() {
		records = records.WithHub(s.Control.Hubs.Self())
	}
	if _, again := records.Arrival(who.key, time.Now()); !again {
		if err := records.CheckHub(applicant, pool); err != nil {
			return offer, err
		}
	}
	settings, err := s.Config.Marshal()
	if err != nil {
		return offer, err
	}
	offer = peerhub.Offer{Settings: string(settings), Endpoints: s.common().Hubs}
	offer.K3sVersion, err = s.Control.Cluster.Version(ctx)
	if err != nil {
		return offer, control.ClusterDown(err)
	}
	offer.K3sFlags, offer.Move, err = s.Machine.Describe(ctx)
	if s.Store.Snapshot().Shared() {
		offer.Move = nil
	}
	return offer, err
}

func (s *Server) join(ctx context.Context, who caller, a peerhub.Application) (none peerhub.Grant, _ error) {
	applicant, err := s.checkApplication(who, a)
	self := s.Control.Hubs.Self()
	if err != nil {
		return none, err
	}
	if self.State == registry.Founding {
		return none, errMoving
	}
	if !s.Store.Snapshot().Shared() {
		if err := s.Machine.Move(ctx); err != nil {
			return none, err
		}
		return none, errMoving
	}
	token, err := s.Control.Cluster.Token()
	if err != nil {
		return none, control.ClusterDown(err)
	}
	pool, err := s.Control.Pool(ctx)
	if err != nil {
		return none, err
	}
	records, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.AdmitHub(applicant, a.Invite, pool, time.Now())
	})
	if err != nil {
		return none, err
	}
	arrival, _ := records.Arrival(who.key, time.Now())
	s.Log.Warn("handed the cluster to a new server",
		"hub", arrival.Name, "address", arrival.Address, "from", who.source)
	return peerhub.Grant{
		Addresses: s.Control.Peers.Prefixes(arrival.Address), Roster: s.Control.Hubs.Roster(),
		Identity: s.Config.Shared(), Server: s.Config.ServerURL(), Token: token.Reveal(),
	}, nil
}

var errNoHub = fault.Refusal(protocol.UnknownKey, "only a hub of this cluster may ask that", "")

func (s *Server) greet(_ context.Context, who caller, from peerhub.Greeting) (peerhub.Greeting, error) {
	if !s.Config.Serves(who.key) {
		return peerhub.Greeting{}, errNoHub
	}
	s.Control.Hubs.Correct(from.Address, from.Profile)
	return s.Greeting(), nil
}

// Greeting returns this hub's.
func (s *Server) Greeting() peerhub.Greeting {
	self := s.Control.Hubs.Self()
	return peerhub.Greeting{Address: self.Address, Profile: self.Profile}
}

// leave is asked of another hub, since a server that is out of etcd can no longer delete its own record.
func (s *Server) leave(ctx context.Context, who caller, leaver netip.Addr) (none struct{}, _ error) {
	if !s.Config.Serves(who.key) || leaver == s.Config.Address.Addr() {
		return none, errNoHub
	}
	if h, found := s.Store.Snapshot().HubAt(leaver); found {
		return none, s.Control.Hubs.Dismiss(ctx, h)
	}
	return none, s.Store.Behind()
}
