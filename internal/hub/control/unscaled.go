package control

import (
	"context"
	"slices"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// markUnscaled tells cluster-autoscaler of the Nodes that are in no group: the server's, and those of members that are
// in no cloud. It would log a warning about each at every loop.
func (c *Controller) markUnscaled(ctx context.Context, nodes *kube.NodeCache) error {
	records := c.store.Snapshot()
	for _, node := range nodes.Nodes() {
		l, leased := records.ByName(node.Name)
		external := leased && l.Owns(node) && node.ProviderID == string(k3sinstall.ExternalProviderID(node.Name))
		if node.ScalingDecided || !external && !slices.Contains(node.Addresses, c.Peers.own.Own.Addr()) {
			continue
		}
		client, err := c.Cluster.Client()
		if err == nil {
			err = client.MarkUnscaled(ctx, node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
