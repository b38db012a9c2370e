package control

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Cluster is the k3s server, and a cache of its Nodes that exists only while the API answers. So the cache
// is filled at once when the API is back, where an informer left to itself would wait for up to a minute.
type Cluster struct {
	*k3s.Server
	changed func(nodeName string)
	watch   atomic.Pointer[watch]
	version atomic.Pointer[string]
	// wake starts a round at once, as when the API has answered while there is no cache.
	wake chan struct{}
}

type watch struct {
	client *kube.Client
	nodes  *kube.NodeCache
	stop   context.CancelFunc
}

// ClusterDown is the refusal for any failure of the Kubernetes API. A nil err gives nil.
func ClusterDown(err error) error {
	return unavailable(err, "the hub cannot use the Kubernetes API", "if this lasts, see on the hub: journalctl -u k3s")
}

func unavailable(err error, what, fix string) error {
	if err == nil {
		return nil
	}
	return &fault.Error{Code: protocol.Unavailable, What: what, Why: err.Error(), Fix: fix}
}

// Cache returns the cache, which is nil while the API is away.
func (c *Cluster) Cache() *kube.NodeCache { return cmp.Or(c.watch.Load(), &watch{}).nodes }

// Stale reports whether the hub goes by what it saw of the Nodes some time ago.
func (c *Cluster) Stale() bool { return !c.Cache().Synced() }

// Node asks the API itself. It returns nil if there is no Node of that name.
func (c *Cluster) Node(ctx context.Context, name string) (*kube.Client, *kube.Node, error) {
	client, err := c.Client()
	if err != nil {
		return nil, nil, err
	}
	node, err := client.Nodes().Get(ctx, name)
	return client, node, err
}

// Inventory returns every Node: from the cache, or while there is none from the API.
func (c *Cluster) Inventory(ctx context.Context) ([]*kube.Node, error) {
	if cache := c.Cache(); cache.Synced() {
		return cache.Nodes(), nil
	}
	nodes, err := c.Nodes(ctx)
	if err == nil && c.Cache() == nil {
		c.wakeRounds()
	}
	return nodes, ClusterDown(err)
}

func (c *Cluster) wakeRounds() { signal(c.wake) }

// K3sVersion returns the server's as it was last told, or "". With ask, it asks for one that is not known yet.
func (c *Cluster) K3sVersion(ctx context.Context, ask bool) string {
	if ask && c.version.Load() == nil {
		c.learnVersion(ctx)
	}
	return *cmp.Or(c.version.Load(), new(""))
}

func (c *Cluster) learnVersion(ctx context.Context) {
	if version, err := c.Version(ctx); err == nil {
		c.version.Store(&version)
	}
}

// probe asks whether the API works, and starts or drops the cache to match. The cache lasts until ctx ends.
func (c *Cluster) probe(ctx context.Context) error {
	client, err := c.Client()
	if err == nil {
		c.learnVersion(ctx)
		err = client.Ready(ctx)
	}
	if old := c.watch.Load(); old != nil && (err != nil || old.client != client) {
		c.watch.Store(nil)
		old.stop()
	}
	if err == nil && c.watch.Load() == nil {
		ctx, stop := context.WithCancel(ctx)
		nodes, err := client.Nodes().Watch(ctx, c.changed)
		if err != nil {
			stop()
			return err
		}
		c.watch.Store(&watch{client, nodes, stop})
	}
	return err
}
