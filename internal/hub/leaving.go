package hub

import (
	"context"
	"fmt"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/report"
)

func (h *Hub) goodbye(ctx context.Context, who caller, _ struct{}) (none struct{}, err error) {
	m, err := h.member(who)
	if err != nil {
		return none, err
	}
	h.mu.Lock()
	err = h.startLeaving(m, "left with wgjoin down", false)
	h.mu.Unlock()
	if err == nil {
		_ = h.finishLeaving(ctx, m) // watchNodes tries again.
	}
	return none, err
}

// startLeaving cuts a node off at once, which needs no Kubernetes API. The caller holds mu.
func (h *Hub) startLeaving(m *member, why string, ban bool) error {
	var banned []string
	var edits []edit
	if ban {
		banned = slices.DeleteFunc([]string{string(m.Key), m.InstanceID}, func(key string) bool { return key == "" })
	}
	for _, key := range banned {
		edits = append(edits, put(bansBucket, key, m.Name))
	}
	if err := h.update(m, func(l *lease) { l.State, l.Error = report.Leaving, why }, edits...); err != nil {
		return err
	}
	for _, key := range banned {
		h.bans[key] = m.Name
	}
	_ = h.device.change(wgtypes.PeerConfig{PublicKey: m.publicKey(), Remove: true}) // finishLeaving makes sure.
	return nil
}

// finishLeaving removes peer, token, Node and node password, and frees the address last.
func (h *Hub) finishLeaving(ctx context.Context, m *member) error {
	m.api.Lock()
	defer m.api.Unlock()
	h.mu.Lock()
	l, present := m.lease, h.members[m.Key] == m
	var err error
	if present {
		err = h.device.change(wgtypes.PeerConfig{PublicKey: l.publicKey(), Remove: true})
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
	if err := commit(h.db, drop(membersBucket, l.Key)); err != nil {
		return err
	}
	delete(h.members, l.Key)
	l.State = report.Gone
	h.remember(l.Member)
	h.log.Info("removed", "node", l.Name, "address", l.Address, "why", l.Error)
	return nil
}

func (h *Hub) removeFromCluster(ctx context.Context, l lease) error {
	client, _, err := h.cluster.Client()
	if err != nil {
		return err
	}
	if err := client.Delete(ctx, tokenPath(l.TokenID), ""); err != nil {
		return err
	}
	node, err := client.Node(ctx, l.Name)
	if err != nil || node != nil && !l.owns(node) {
		return err
	}
	if node != nil {
		if err := client.Delete(ctx, kube.NodePath(l.Name), node.UID); err != nil {
			return err
		}
	}
	// k3s before late 2025 keeps the password of a node that never registered, which would block its name.
	return client.Delete(ctx, secretsPath+"/"+l.Name+".node-password.k3s", "")
}
