package control

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Dismiss takes another server out: its etcd member, its Node, and last its record and so its peer, which etcd needs
// until then. After any failure it can be called again.
func (h *Hubs) Dismiss(ctx context.Context, hub registry.Hub) error {
	if err := h.checkDismissal(hub); err != nil {
		return err
	}
	client, node, err := h.cluster.Node(ctx, hub.Name)
	if err == nil && node != nil && node.EtcdMember {
		err = client.Nodes().RemoveFromEtcd(ctx, node)
	}
	if err != nil {
		return ClusterDown(err)
	}
	for node != nil && node.EtcdMember {
		if !retry.Sleep(ctx, 500*time.Millisecond) {
			return &fault.Error{
				Code: protocol.Unavailable, What: "k3s has yet to take " + hub.Name + " out of etcd",
				Fix: "run this again; if it lasts, see on each server: journalctl -u k3s",
			}
		}
		if _, now, err := h.cluster.Node(ctx, hub.Name); err == nil { // etcd may be choosing a new leader.
			node = now
		}
	}
	if node != nil {
		err = client.Nodes().Delete(ctx, hub.Name, node.UID)
	}
	if err == nil {
		err = client.Nodes().DeletePassword(ctx, hub.Name)
	}
	if err == nil {
		err = client.Hubs().DeleteHeartbeat(ctx, hub.Address)
	}
	if err != nil {
		return ClusterDown(err)
	}
	_, err = store.Update(ctx, h.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		if !r.Hubs.Has(hub.Name) {
			return r, nil
		}
		return r.RemoveHub(hub.Name)
	})
	if err == nil {
		h.log.Info("removed a hub", "hub", hub.Name, "address", hub.Address)
	}
	return err
}

// checkDismissal fails unless the servers that stay have a quorum.
func (h *Hubs) checkDismissal(leaver registry.Hub) error {
	if err := h.store.Behind(); err != nil {
		return err
	}
	var stay, inTouch int
	for _, hub := range h.Roster() {
		if hub.Address == leaver.Address || hub.State != "" {
			continue
		}
		stay++
		if h.InTouch(hub.Address) {
			inTouch++
		}
	}
	if 2*inTouch <= stay {
		what := fmt.Sprintf("without %s, only %d of %d servers would run, and etcd would have no quorum",
			leaver.Name, inTouch, stay)
		return fault.Refusal("", what, "first bring back or remove those that `wgjoin hub status` has out of touch")
	}
	return nil
}
