package hub

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func (h *hub) report(ctx context.Context, who caller, news protocol.Report) (none struct{}, err error) {
	m, err := h.member(who)
	if err != nil {
		return none, err
	}
	h.mu.Lock()
	if failure := printable(news.Error, 200); m.State != report.Leaving {
		if news.Step != "" {
			m.Step = progress.Step(printable(string(news.Step), 20))
		}
		if failure != m.Error && (failure != "" || news.Step == "") { // A success, which has no step, clears the error.
			m.Error, m.dirty = failure, true
		}
	}
	h.mu.Unlock()
	if client, _, err := h.cluster.Client(); err == nil && news.Joined {
		if node, err := client.Node(ctx, m.name); err == nil { // Otherwise the next round sees to it.
			h.noteNode(ctx, client, m, node, true)
		}
	}
	return none, nil
}

// resembles reports whether node could be the one that this lease's machine registered.
func (l lease) resembles(node *kube.Node) bool {
	return node != nil && (slices.Contains(node.Addresses, l.Address) || l.ProviderID != "" && node.ProviderID == l.ProviderID)
}

// owns reports whether it is. No other Node is ever drained or deleted.
func (l lease) owns(node *kube.Node) bool {
	return l.resembles(node) && (l.NodeUID == "" || l.NodeUID == node.UID)
}

// shown returns the member as the operator sees it.
func (m *member) shown() report.Member {
	shown := m.Member
	if m.Notice.Final() {
		shown.State = report.Leaving
	}
	return shown
}

// noteNode sets a member's state, and deletes a token that has done its job. A Node that was Ready
// before may be so only in memory while k3s fetches a new certificate, so that takes the node's own word.
func (h *hub) noteNode(ctx context.Context, client *kube.Client, m *member, node *kube.Node, confirmed bool) {
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	if m.State == report.Leaving {
		return
	}
	before := m.lease
	m.claim(node, confirmed)
	ready := m.owns(node) && node.Ready
	m.scaledDown = m.owns(node) && node.ScaledDown
	switch {
	case ready:
		if m.State = report.Ready; m.Joined.IsZero() {
			m.Joined = time.Now().UTC()
			h.counts.joinTime.observe(m.Joined.Sub(m.Enrolled))
		}
	case !m.Joined.IsZero():
		m.State = report.NotReady
	}
	if ready && (confirmed || node.UID != m.ReadyUID) {
		var err error
		if m.TokenLive {
			h.mu.Unlock()
			err = client.DeleteToken(ctx, before.TokenID)
			h.mu.Lock()
		}
		if err == nil {
			m.ReadyUID, m.TokenLive, m.tokenExpires = node.UID, false, time.Time{}
		}
	}
	m.dirty = m.dirty || m.lease != before
}

// claim records node as this member's. One that replaces its first must have appeared while the machine was alive.
func (m *member) claim(node *kube.Node, alive bool) {
	if m.resembles(node) && m.NodeUID != node.UID && (m.NodeUID == "" || alive || m.heard) {
		m.NodeUID, m.dirty = node.UID, true
	}
}

// watchNodes compares the members with the cluster's Nodes.
func (h *hub) watchNodes(ctx context.Context) error {
	client, _, err := h.cluster.Client()
	if err != nil {
		return err
	}
	h.learnVersion(ctx, client)
	h.mu.Lock()
	members := slices.Collect(maps.Values(h.members.byKey))
	h.mu.Unlock()
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return err
	}
	byName := map[string]*kube.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	for _, m := range members {
		h.noteNode(ctx, client, m, byName[m.name], false)
	}
	return nil
}
