package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// enrol replies only once lease, peer and token exist: a handshake that comes before its peer costs 5 s.
func (s *Server) enrol(ctx context.Context, who caller, request protocol.Request) (reply protocol.Reply, err error) {
	defer func() {
		if err != nil {
			s.Metrics.Refusals.WithLabelValues(string(cmp.Or(fault.From(err).Code, protocol.Unavailable))).Inc()
		}
	}()
	if !wellFormed(request) {
		return reply, fault.Refusal(protocol.BadRequest,
			"the request's name, key, instance or provider ID is malformed", "")
	}
	if err := protocol.CheckCaller(who.version); err != nil {
		return reply, s.refused(ctx, who, request.Name, err)
	}
	applicant := registry.Applicant{
		Key: who.key, Source: who.source, Request: request, TokenID: strings.ToLower(rand.Text()[:6]),
		Knows: s.acquaintance(),
	}
	l, err := s.Store.Snapshot().Renew(applicant)
	if errors.Is(err, registry.ErrUnknown) {
		request.WantsToken = true
		l, err = s.admit(ctx, applicant)
	} else if err == nil && s.Store.Snapshot().Gap.Open(time.Now()) {
		held := l.Address
		l, err = s.readdress(ctx, l)
		request.Stalled = request.Stalled || l.Address != held // Its peer must lose the old address.
	}
	if err == nil {
		s.Control.Called(l)
		reply, err = s.equip(ctx, l, request)
	}
	if err != nil {
		return protocol.Reply{}, s.refused(ctx, who, request.Name, err)
	}
	s.Control.Peers.Pace(ctx)
	return reply, nil
}

func wellFormed(r protocol.Request) bool {
	key, keyErr := wgtypes.ParseKey(r.WireGuardKey)
	_, idErr := k3sinstall.ParseProviderID(r.ProviderID)
	return keyErr == nil && key.String() == r.WireGuardKey && key != wgtypes.Key{} &&
		(r.ProviderID == "" || idErr == nil && len(r.ProviderID) <= 200) &&
		namesMachine(r.Name, r.InstanceID) && k3s.CheckLabelsAndTaints(protocol.LabelsAndTaints{Taints: r.Taints}) == nil
}

func namesMachine(name, instanceID string) bool {
	return k3s.CheckNodeName(name) == nil && (instanceID == "" || k3s.CheckNodeName(instanceID) == nil)
}

// admit gives a new key a lease if it has the right to one. The lease is on disk when it returns.
func (s *Server) admit(ctx context.Context, a registry.Applicant) (none registry.Lease, _ error) {
	err := s.Store.Behind()
	if err == nil {
		a.Orphan, err = s.isOrphan(ctx, a)
	}
	if err != nil {
		return none, err
	}
	right, _, err := s.Store.Snapshot().RightOf(a, time.Now())
	if right == registry.ByRole {
		a.Role, err = s.verify(ctx, a)
		if a.Orphan && fault.Lasts(err) { // It may have joined by an invite.
			a.Proofs, err = nil, nil
		}
	}
	if err == nil {
		err = s.clearName(ctx, a)
	}
	if err != nil {
		return none, err
	}
	pool, err := s.Control.Pool(ctx)
	if err != nil {
		return none, err
	}
	records, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (_ registry.Records, err error) {
		r, right, err = r.Admit(a, pool, time.Now())
		return r, err
	})
	l, _ := records.Leases.Get(a.Key)
	if err == nil && right != "" {
		s.Metrics.Joins.WithLabelValues(string(right)).Inc()
		s.Log.Info("enrolled", "node", l.Name, "address", l.Address, "by", right, "role", l.Role, "invite", l.Invite)
	}
	return l, err
}

// isOrphan reports whether the applicant is the kubelet of a Node whose lease a restore has lost.
func (s *Server) isOrphan(ctx context.Context, a registry.Applicant) (bool, error) {
	records, now := s.Store.Snapshot(), time.Now()
	if a.Kubelet == nil || !records.Gap.Open(now) {
		return false, nil
	}
	bundle, err := s.Control.Cluster.ClientCA()
	if err != nil || a.Kubelet.Verify(bundle, a.Key, a.Request, now) != nil {
		return false, control.ClusterDown(err)
	}
	_, node, err := s.Control.Cluster.Node(ctx, a.Name)
	return node != nil && records.Orphaned(node, now), control.ClusterDown(err)
}

// readdress moves a lease whose address another Node has. While the API is away, it leaves the lease as it is.
func (s *Server) readdress(ctx context.Context, l registry.Lease) (registry.Lease, error) {
	pool, err := s.Control.Pool(ctx)
	if err != nil || !pool.Displaced(l) {
		return l, nil //nolint:nilerr // A known node gets its lease without the API.
	}
	records, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.Readdress(l.Key, pool)
	})
	moved, _ := records.Leases.Get(l.Key)
	if err == nil {
		s.Log.Info("moved, since another Node has its address", "node", l.Name, "from", l.Address, "to", moved.Address)
	}
	return moved, err
}

func (s *Server) verify(ctx context.Context, a registry.Applicant) (protocol.Role, error) {
	i := slices.IndexFunc(a.Proofs, func(p protocol.Proof) bool { return s.Config.Serves(p.Hub) })
	if i < 0 {
		return "", fault.Refusal(protocol.BadProof, "the instance's proof was made for another hub", "")
	}
	if !s.limits.mayAskSTS(a.Source, time.Now()) {
		return "", errSlowDown
	}
	binding := protocol.Binding{Hub: a.Proofs[i].Hub, Node: a.Key, WireGuardKey: a.WireGuardKey}
	claim := cloud.Claim{Name: a.Name, ProviderID: a.ProviderID, Binding: binding, Proof: a.Proofs[i]}
	return s.Verifier.Verify(ctx, claim, s.Store.Snapshot().AllowedRoles(), time.Now())
}

// clearName makes sure that neither a lease nor a Node has the applicant's name. An orphan keeps its Node. So does
// an instance that the cloud has named, which may also take its name from a key whose tunnel is dead.
func (s *Server) clearName(ctx context.Context, a registry.Applicant) error {
	rival, found, err := s.Store.Snapshot().Rival(a)
	if err == nil && found && rival.State != registry.Leaving {
		err = s.replace(ctx, rival)
	}
	switch {
	case err != nil || rival.Key == a.Key: // Its own earlier request got here first.
		return err
	case found:
		return s.Control.Remove(ctx, rival)[0]
	case a.Role != "" || a.Orphan:
		_, err := s.Control.Cluster.Client()
		return control.ClusterDown(err)
	}
	_, node, err := s.Control.Cluster.Node(ctx, a.Name)
	if node != nil {
		return registry.NameTaken(a.Name)
	}
	return control.ClusterDown(err)
}

func (s *Server) replace(ctx context.Context, old registry.Lease) error {
	if _, err := s.Control.Peers.Observe(ctx); err != nil {
		return err
	}
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.Replace(old, s.Control.Peers.Handshake(old), s.Started, time.Now())
	})
	return err
}

func (s *Server) equip(ctx context.Context, l registry.Lease, asked protocol.Request) (reply protocol.Reply, _ error) {
	// A known worker gets its lease without a quorum too.
	_, _ = store.Amend(ctx, s.Store, store.Deferred, l.Key, func(l *registry.Lease) { l.Knows = s.acquaintance() })
	if err := s.Control.Peers.Add(l, asked.Stalled); err != nil {
		return reply, err
	}
	ca, err := s.Control.Cluster.CA()
	if err != nil {
		return reply, control.ClusterDown(err)
	}
	reply.Lease = s.leaseAt(l.Address)
	reply.Lease.CA, reply.Lease.Ephemeral = string(ca), l.Ephemeral
	reply.Lease.K3sVersion = s.Control.Cluster.K3sVersion(ctx, asked.WantsToken)
	if !asked.WantsToken {
		return reply, nil
	}
	token, err := s.Control.IssueToken(ctx, l.Key)
	reply.Token = "K10" + kube.HashCA(ca) + "::" + token.Text.Reveal()
	reply.TokenSeconds = int(time.Until(token.Expires).Seconds())
	return reply, err
}

// refused notes why. A source that fails too often is told only to slow down, and leaves no trace.
func (s *Server) refused(ctx context.Context, who caller, name string, err error) error {
	failure := fault.From(err)
	switch {
	case failure.Code == protocol.NoQuorum: // That is no fault of the caller's, and could not be noted anyway.
		return failure
	case failure.Code == protocol.UnknownKey:
		// This only asks for a proof. If it counted, a group that the hub has forgotten could never give one.
		// After a restore it is noted all the same, to name the workers that have none.
		if now := time.Now(); !s.Store.Snapshot().Gap.Open(now) || !s.limits.mayNote(now) {
			return failure
		}
	case failure.Code == protocol.SlowDown,
		failure.Code != protocol.Unavailable && !s.limits.failed(who.source, time.Now()):
		return errSlowDown
	}
	var news bool
	_, _ = store.Update(ctx, s.Store, store.Deferred, func(r registry.Records) (registry.Records, error) {
		r, news = r.Refuse(who.key, name, failure, time.Now())
		return r, nil
	})
	if news {
		s.Log.Warn("refused", "node", name, "from", who.source, "why", failure.What, "detail", failure.Why)
	}
	return failure
}
