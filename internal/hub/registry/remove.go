package registry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Cause is why a lease ends.
type Cause string

// The causes.
const (
	AfterNotice Cause = "notice"
	Reaped      Cause = "reaped"
	Expired     Cause = "expired"
	Terminated  Cause = "terminated"
	SaidGoodbye Cause = "down"
	ByOperator  Cause = "operator"
	Replaced    Cause = "replaced"
)

// StartRemoval marks a lease as leaving. It keeps its name and address until its peer and its Node are gone.
func (r Records) StartRemoval(key protocol.Fingerprint, cause Cause, why string, ban bool) Records {
	l, found := r.Leases.Get(key)
	if !found {
		return r
	}
	l.State, l.Cause, l.Error = Leaving, cause, why
	r.Leases = r.Leases.With(key, l)
	if ban {
		return r.ban(l.Name, string(key), l.InstanceID)
	}
	return r
}

// FinishRemoval moves a lease that is leaving to the history, with its last handshake, and frees its address.
func (r Records) FinishRemoval(key protocol.Fingerprint, handshake, now time.Time) Records {
	l, found := r.Leases.Get(key)
	if !found || l.State != Leaving {
		return r
	}
	r = l.outOf(r)
	if l.Role == "" && slices.Contains([]Cause{AfterNotice, Reaped, Expired}, l.Cause) {
		r = r.allowReturn(l, now)
	}
	l.State, l.Handshake = Gone, handshake
	return r.free(l.Address).remember(l.Member, now)
}

func (r Records) ban(name string, keys ...string) Records {
	for _, key := range keys {
		if key != "" {
			r.Bans = r.Bans.With(key, name)
		}
	}
	return r
}

// Outcome is what an operator's command has decided.
type Outcome struct {
	// Lines say what is done.
	Lines []string
	// Leaving are the leases whose removal has begun.
	Leaving []Lease
}

// Revoke ends the right that an invite or a role gives. With nodes, it also removes and bans those that joined by it.
func (r Records) Revoke(id protocol.InviteID, role protocol.Role, nodes bool) (Records, Outcome, error) {
	what := string(id) + string(role)
	outcome := Outcome{Lines: []string{"revoke " + what}}
	var joined []Lease
	for _, l := range r.Leases.All() {
		if l.Invite == id && l.Role == role {
			joined = append(joined, l)
		}
	}
	if invite, found := r.Invites.Get(id); found {
		invite.Revoked = true
		r.Invites = r.Invites.With(id, invite)
	} else if !r.Roles.Has(role) && len(joined) == 0 {
		return r, outcome, fault.Usage("the hub has no such invite or role",
			"see: wgjoin hub invite --list, and: wgjoin hub allow")
	}
	r.Roles = r.Roles.Without(role)
	if !nodes && len(joined) > 0 {
		stay := fmt.Sprintf("nodes that joined by it and stay: %d; remove them too with --nodes", len(joined))
		return r, Outcome{Lines: append(outcome.Lines, stay)}, nil
	}
	for _, l := range joined {
		r = r.StartRemoval(l.Key, ByOperator, "removed with "+what, true)
	}
	outcome.Leaving = joined
	return r, outcome, nil
}

// Remove takes a node out and bans it, or with forget lifts any ban. A node that is gone already loses its return.
func (r Records) Remove(name string, forget bool) (Records, Outcome, error) {
	var outcome Outcome
	for key, banned := range r.Bans.All() {
		if banned == name && forget {
			r.Bans, outcome.Lines = r.Bans.Without(key), []string{"let " + name + " join again"}
		}
	}
	r.Marks = r.Marks.Without(name)
	if l, found := r.ByName(name); found {
		outcome.Leaving = []Lease{l}
		return r.StartRemoval(l.Key, ByOperator, "removed by the operator", !forget), outcome, nil
	}
	var traces []string // the keys and instance IDs that it had
	for key, back := range r.Returns.All() {
		if back.Name == name {
			r.Returns, traces = r.Returns.Without(key), append(traces, string(key), back.InstanceID)
		}
	}
	for _, old := range r.History {
		if old.Name == name && old.State == Gone {
			traces = append(traces, old.InstanceID)
		}
	}
	switch {
	case !forget && cmp.Or(traces...) != "":
		r, outcome.Lines = r.ban(name, traces...), []string{name + " is gone already; keep it out"}
	case len(traces) > 0:
		outcome.Lines = append(outcome.Lines, name+" is gone already")
	case len(outcome.Lines) == 0:
		return r, outcome, fault.Usage(fmt.Sprintf("no node %.70q is enrolled", name), "see: wgjoin hub nodes")
	}
	return r, outcome, nil
}
