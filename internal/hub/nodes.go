package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/enrol"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
)

func (h *Hub) report(ctx context.Context, who caller, news enrol.Report) (none struct{}, err error) {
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
	name := m.Name
	h.mu.Unlock()
	if client, _, err := h.cluster.Client(); err == nil && news.Joined {
		if node, err := client.Node(ctx, name); err == nil { // Otherwise the next round sees to it.
			h.noteNode(ctx, client, m, node, true)
		}
	}
	return none, nil
}

// owns reports whether node is the one that this lease's machine registered.
func (l lease) owns(node *kube.Node) bool {
	return node != nil && (node.UID == l.NodeUID || slices.Contains(node.Addresses, l.Address) || l.ProviderID != "" && node.ProviderID == l.ProviderID)
}

// noteNode sets a member's state, and deletes a token that has done its job. A Node that was Ready
// before may be so only in memory while k3s fetches a new certificate, so that takes the node's own word.
func (h *Hub) noteNode(ctx context.Context, client *kube.Client, m *member, node *kube.Node, confirmed bool) {
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	before := m.lease
	ready := m.owns(node) && node.Ready
	switch {
	case m.State == report.Leaving:
		return
	case ready:
		if m.State = report.Ready; m.Joined.IsZero() {
			m.Joined = time.Now().UTC()
		}
	case !m.Joined.IsZero():
		m.State = report.NotReady
	}
	if ready && (confirmed || node.UID != m.NodeUID) {
		var err error
		if m.TokenLive {
			h.mu.Unlock()
			err = client.Delete(ctx, tokenPath(before.TokenID), "")
			h.mu.Lock()
		}
		if err == nil {
			m.NodeUID, m.TokenLive, m.tokenExpires = node.UID, false, time.Time{}
		}
	}
	m.dirty = m.dirty || m.lease != before
}

// watchNodes is one round of comparing members with the cluster's Nodes.
func (h *Hub) watchNodes(ctx context.Context) error {
	client, _, err := h.cluster.Client()
	if err != nil {
		return err
	}
	h.learnVersion(ctx, client)
	h.mu.Lock()
	members := map[*member]lease{}
	for _, m := range h.members {
		members[m] = m.lease
	}
	h.mu.Unlock()
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return err
	}
	byName := map[string]*kube.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	for m, l := range members {
		if l.State == report.Leaving {
			err = errors.Join(err, h.finishLeaving(ctx, m))
		} else {
			h.noteNode(ctx, client, m, byName[l.Name], false)
		}
	}
	return err
}
