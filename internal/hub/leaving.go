package hub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// cause is why a lease ends.
type cause string

const (
	afterNotice cause = "notice"
	reaped      cause = "reaped"
	expired     cause = "expired"
	saidGoodbye cause = "down"
	byOperator  cause = "operator"
	replaced    cause = "replaced"
)

// notice makes one pass of a drain, or lifts the last notice.
func (h *hub) notice(ctx context.Context, who caller, notice protocol.Notice) (remaining protocol.Remaining, err error) {
	m, err := h.member(who)
	if err != nil {
		return remaining, err
	}
	kind := notice.Kind
	if !kind.Final() && kind != "" && kind != protocol.Rebalance {
		kind = protocol.Stop
	}
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	if m.Notice != kind && m.State != report.Leaving {
		if err = h.update(m, func(l *lease) { l.Notice = kind }); err == nil {
			m.called()
			h.log.Info("notice", "node", m.name, "kind", cmp.Or(kind, "lifted"))
		}
	}
	h.mu.Unlock()
	if err != nil {
		return remaining, err
	}
	if remaining, err = h.drain(ctx, m, kind, notice.Expired); err != nil {
		return remaining, clusterDown(err)
	}
	return remaining, nil
}

func (h *hub) drain(ctx context.Context, m *member, kind protocol.NoticeKind, force bool) (none protocol.Remaining, err error) {
	client, _, err := h.cluster.Client()
	if err != nil {
		return none, err
	}
	node, err := client.Node(ctx, m.name)
	h.mu.Lock()
	m.claim(node, true)
	ours := m.owns(node)
	h.mu.Unlock()
	switch {
	case !ours:
		return none, err
	case kind == "":
		return none, client.Uncordon(ctx, node)
	default:
		left, err := client.Drain(ctx, node, string(kind), force)
		return protocol.Remaining(left), err
	}
}

func (h *hub) goodbye(ctx context.Context, who caller, _ struct{}) (none struct{}, err error) {
	m, err := h.member(who)
	if err != nil {
		return none, err
	}
	h.mu.Lock()
	err = h.startLeaving(m, saidGoodbye, "left with wgjoin down", false)
	h.mu.Unlock()
	if err == nil {
		_ = h.finishLeaving(ctx, m) // The patrol tries again.
	}
	return none, err
}

// startLeaving cuts a node off at once, which needs no Kubernetes API. The caller holds mu.
func (h *hub) startLeaving(m *member, c cause, why string, ban bool) error {
	if h.members.byKey[m.Key] != m { // It went while the lock was open, and must not be written back.
		return nil
	}
	var banned []string
	if ban {
		banned = []string{string(m.Key), m.InstanceID}
	}
	edits, done := h.ban(m.Name, banned...)
	if err := h.update(m, func(l *lease) { l.State, l.Cause, l.Error = report.Leaving, c, why }, edits...); err != nil {
		return err
	}
	done()
	_ = h.device.change(m.removal()) // finishLeaving makes sure.
	return nil
}

// finishLeaving removes peer, Node, token and node password, and frees the address last.
func (h *hub) finishLeaving(ctx context.Context, m *member) error {
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	l, present := m.lease, h.members.byKey[m.Key] == m
	var err error
	if present {
		err = h.device.change(l.removal())
	}
	h.mu.Unlock()
	if !present {
		return nil
	} else if err != nil {
		return linkDown(err)
	}
	if err := h.removeFromCluster(ctx, l); err != nil {
		return clusterDown(fmt.Errorf("remove %s: %w", l.Name, err))
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	l = m.lease
	expect, expected := h.expectBack(l, time.Now())
	rest, rested := h.pool.release(l.Address)
	if err := commit(h.db, slices.Concat(expect, rest, []edit{drop(membersBucket, l.Key)})...); err != nil {
		return err
	}
	expected()
	rested()
	h.members.remove(m)
	h.counts.removals[l.Cause]++
	l.State = report.Gone
	h.remember(l.Member)
	h.log.Info("removed", "node", l.Name, "address", l.Address, "cause", l.Cause, "why", l.Error)
	return nil
}

func (h *hub) removeFromCluster(ctx context.Context, l lease) error {
	client, _, err := h.cluster.Client()
	if err != nil {
		return err
	}
	node, err := client.Node(ctx, l.Name)
	if err == nil && l.owns(node) {
		l.NodeUID, err = node.UID, client.Delete(ctx, kube.NodePath(l.Name), node.UID)
	}
	if err == nil {
		err = client.DeleteToken(ctx, l.TokenID)
	}
	if err == nil && (node == nil || l.owns(node)) {
		// k3s before late 2025 keeps the password of a node that never registered, which would block its name.
		err = client.DeletePassword(ctx, l.Name)
	}
	if err != nil {
		return err
	}
	err = client.Record(ctx, kube.Event{
		ID: fmt.Sprintf("wgjoin-%s.%x", l.TokenID, l.Enrolled.UnixNano()), NodeName: l.Name, NodeUID: l.NodeUID,
		Reason: "RemovedByWgjoin", Message: fmt.Sprintf("%s at %s: %s", l.Name, l.Address, l.Error),
	})
	if kube.Code(err) != 0 { // A quota on Events must not keep an address.
		h.log.Warn("cannot record an Event", "node", l.Name, "why", err)
		return nil
	}
	return err
}
