package store

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

// founder returns the first hub of a cluster, while that hub has yet to put its records there.
func founder(records registry.Records) (registry.Hub, bool) {
	for _, hub := range records.Hubs.All() {
		if hub.State == registry.Founding {
			return hub, true
		}
	}
	return registry.Hub{}, false
}

// exportIfFounding puts a founder's records in place of any that the cluster has. The founder's own record comes last,
// and so marks the others as whole.
func (k *Kube) exportIfFounding(ctx context.Context, api API) error {
	records := k.local.Snapshot()
	self, founding := founder(records)
	if !founding {
		return nil
	}
	if err := api.Clear(ctx); err != nil {
		return err
	}
	if err := k.createAll(ctx, api, records.Alone()); err != nil {
		return err
	}
	self.State = registry.Serving
	return k.createAll(ctx, api, registry.Records{}.WithHub(self))
}

func (k *Kube) createAll(ctx context.Context, api API, records registry.Records) error {
	changes, err := changedObjects(k.tables, registry.Records{}, records)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxWrites)
	for _, change := range changes {
		group.Go(func() error {
			_, err := api.Put(ctx, change.is.name, "", change.is.RecordSpec)
			return err
		})
	}
	return group.Wait()
}
