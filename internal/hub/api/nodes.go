package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// The admin commands that show and change the nodes.

// Listing says what to list.
type Listing struct {
	// Name picks the nodes of one name, and adds their stories.
	Name string
	// Recorded spares the Kubernetes API: a hub that runs has each change of a Node within a moment.
	Recorded bool
}

func (s *Server) nodes(ctx context.Context, what Listing) (report.Members, error) {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	var members []registry.Member
	if what.Recorded {
		members = s.Control.Members()
	} else {
		members = s.Control.Inspect(ctx)
	}
	slices.SortFunc(members, func(a, b registry.Member) int { return a.Address.Compare(b.Address) })
	list, serverVersion, lease := report.Members{}, s.Control.Cluster.K3sVersion(ctx, !what.Recorded), s.common()
	for _, m := range append(members, s.Store.Snapshot().History...) {
		listed := describe(m, serverVersion, lease)
		if m.Name == what.Name {
			listed.LastJoin = m.LastJoin
		}
		if what.Name == "" || m.Name == what.Name {
			list = append(list, listed)
		}
	}
	return list, nil
}

func describe(m registry.Member, serverVersion string, lease *protocol.Lease) report.Member {
	story := cmp.Or(m.LastJoin, &protocol.JoinReport{})
	listed := report.Member{
		InstanceState: string(m.Instance), Unreachable: m.Instance == cloud.Running,
		Name: m.Name, Address: m.Address, State: report.MemberState(m.State), Step: m.Step, Notice: m.Notice,
		InstanceID: m.InstanceID, ProviderID: m.ProviderID, Role: m.Role, Invite: m.Invite, Ephemeral: m.Ephemeral,
		Handshake: m.Handshake, Enrolled: m.Enrolled, Joined: m.Joined, Ended: m.Ended, Error: m.Error,
		CertificateExpires: m.CertificateExpires, Code: m.Code, Failing: m.Failing(time.Now()),
		WGJoinVersion: story.WGJoinVersion, K3sVersion: m.K3sVersion,
	}
	if !m.Ended.IsZero() {
		return listed
	}
	listed.OlderK3s = k3s.Older(m.K3sVersion, serverVersion)
	switch {
	case lease.IsCurrent(m.LeaseVersion), m.LeaseVersion == protocol.LeaseVersion{} && m.LastJoin != nil: // The latter has only just joined.
		listed.Lease = report.LeaseCurrent
	case m.LeaseVersion == protocol.LeaseVersion{}:
		listed.Lease = report.LeaseFixed
	default:
		listed.Lease = report.LeaseOutdated
	}
	return listed
}

// Keeping says whether a node is to be permanent.
type Keeping struct {
	Name      string
	Permanent bool
}

func (s *Server) keep(ctx context.Context, what Keeping) (none struct{}, _ error) {
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.Keep(what.Name, what.Permanent)
	})
	if err == nil {
		s.Log.Info("kept", "node", what.Name, "permanent", what.Permanent)
	}
	return none, err
}

// Revocation ends the right that an invite or a role gives.
type Revocation struct {
	Invite protocol.InviteID
	Role   protocol.Role
	// Nodes also removes those that joined by it.
	Nodes bool
}

func (s *Server) revoke(ctx context.Context, what Revocation) ([]string, error) {
	lines, err := s.carryOut(ctx, func(r registry.Records) (registry.Records, registry.Outcome, error) {
		return r.Revoke(what.Invite, what.Role, what.Nodes)
	})
	if err == nil {
		s.Log.Info("revoked", "what", string(what.Invite)+string(what.Role))
	}
	return lines, err
}

// Removal takes a node, or a server that is dead, out of the cluster.
type Removal struct {
	Name string
	// Forget lets its key and instance join again.
	Forget bool
}

func (s *Server) remove(ctx context.Context, what Removal) ([]string, error) {
	if h, isHub := s.Store.Snapshot().Hubs.Get(what.Name); isHub {
		return s.removeHub(ctx, h)
	}
	return s.carryOut(ctx, func(r registry.Records) (registry.Records, registry.Outcome, error) {
		return r.Remove(what.Name, what.Forget)
	})
}

// carryOut applies an operator's command, removes the nodes that it says, and returns a line for each thing done.
func (s *Server) carryOut(ctx context.Context,
	rule func(registry.Records) (registry.Records, registry.Outcome, error)) (lines []string, _ error) {
	var outcome registry.Outcome
	_, err := store.Update(ctx, s.Store, store.Durable, func(r registry.Records) (_ registry.Records, err error) {
		r, outcome, err = rule(r)
		return r, err
	})
	if err != nil {
		return nil, err
	}
	for i, err := range s.Control.Remove(ctx, outcome.Leaving...) {
		lines = append(lines, "remove "+outcome.Leaving[i].Name)
		if err != nil {
			lines[i] += ": wgjoin-hub.service will finish that, since for now " + fault.From(err).What
		}
	}
	slices.Sort(lines)
	return append(outcome.Lines, lines...), nil
}
