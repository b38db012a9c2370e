package control

import (
	"context"
	"slices"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// markUnscaled tells cluster-autoscaler of the Nodes that are in no group: the servers', and those of members that are
// in no cloud. It would log a warning about each at every loop.
func (c *Controller) markUnscaled(ctx context.Context, nodes *kube.NodeCache) error {
	records := c.store.Snapshot()
	for _, node := range nodes.Nodes() {
		l, leased := records.ByName(node.Name)
		external := leased && l.Owns(node) && node.ProviderID == string(k3sinstall.ExternalProviderID(node.Name))
		server := records.Hubs.Has(node.Name) || slices.Contains(node.Addresses, c.Hubs.self)
		if node.ScalingDecided || !external && !server {
			continue
		}
		client, err := c.Cluster.Client()
		if err == nil {
			err = client.Nodes().MarkUnscaled(ctx, node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
