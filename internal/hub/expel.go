package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Revocation ends the right that an invite or a role gives.
type Revocation struct {
	Invite protocol.InviteID
	Role   protocol.Role
	// Nodes also removes those that joined by it.
	Nodes bool
}

func (h *hub) revoke(ctx context.Context, r Revocation) ([]string, error) {
	h.mu.Lock()
	var joined []*member
	for _, m := range h.members.byKey {
		if m.Invite == r.Invite && m.Role == r.Role {
			joined = append(joined, m)
		}
	}
	var err error
	switch stored, found := h.invites[r.Invite]; {
	case found:
		stored.Revoked = true
		if err = commit(h.db, put(invitesBucket, r.Invite, stored)); err == nil {
			h.invites[r.Invite] = stored
		}
	case h.roles[r.Role] || len(joined) > 0:
		if err = commit(h.db, drop(rolesBucket, r.Role)); err == nil {
			delete(h.roles, r.Role)
		}
	default:
		err = invalid("the hub has no such invite or role", "see: wgjoin hub invite --list, and: wgjoin hub allow")
	}
	h.mu.Unlock()
	if err != nil {
		return nil, err
	}
	what := string(r.Invite) + string(r.Role)
	h.log.Info("revoked", "what", what)
	lines := []string{"revoke " + what}
	if !r.Nodes && len(joined) > 0 {
		return append(lines, fmt.Sprintf("nodes that joined by it and stay: %d; remove them too with --nodes", len(joined))), nil
	}
	removed, err := h.expel(ctx, joined, "removed with "+what, true)
	return append(lines, removed...), err
}

// expel cuts all of these off before it turns to the Kubernetes API.
func (h *hub) expel(ctx context.Context, members []*member, why string, ban bool) (lines []string, err error) {
	h.mu.Lock()
	names := make([]string, len(members))
	for i, m := range members {
		if names[i] = m.Name; h.members.byKey[m.Key] == m {
			err = errors.Join(err, h.startLeaving(m, byOperator, why, ban))
		}
	}
	h.mu.Unlock()
	if err != nil {
		return nil, err
	}
	for i, m := range members {
		line := "remove " + names[i]
		if err := h.finishLeaving(ctx, m); err != nil {
			line += ": wgjoin-hub.service will finish that, since for now " + fault.From(err).What
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines, nil
}

// Removal takes a node out of the cluster.
type Removal struct {
	Name string
	// Forget lets its key and instance join again.
	Forget bool
}

func (h *hub) remove(ctx context.Context, r Removal) (lines []string, err error) {
	h.mu.Lock()
	m := h.members.byName[r.Name]
	for key, name := range h.bans {
		if name == r.Name && r.Forget && err == nil {
			if err = commit(h.db, drop(bansBucket, key)); err == nil {
				delete(h.bans, key)
				lines = []string{"let " + r.Name + " join again"}
			}
		}
	}
	if m == nil && err == nil {
		var more []string
		more, err = h.removeAbsent(r)
		lines = append(lines, more...)
	}
	h.mu.Unlock()
	if m == nil && lines == nil && err == nil {
		err = invalid(fmt.Sprintf("no node %.70q is enrolled", r.Name), "see: wgjoin hub nodes")
	}
	if m == nil || err != nil {
		return lines, err
	}
	removed, err := h.expel(ctx, []*member{m}, "removed by the operator", !r.Forget)
	return append(lines, removed...), err
}

// ban returns the edits that keep these keys and instances out, and what to call once they are committed. The caller holds mu.
func (h *hub) ban(name string, keys ...string) (edits []edit, committed func()) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == "" })
	for _, key := range keys {
		edits = append(edits, put(bansBucket, key, name))
	}
	return edits, func() {
		for _, key := range keys {
			h.bans[key] = name
		}
	}
}
