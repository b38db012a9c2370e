package cluster

import (
	"context"
	"sync"

	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// View is the Nodes as an informer has them. It follows their changes, and may lag behind the API.
type View interface {
	// Node returns nil if there is no Node of that name.
	Node(name string) *kube.Node
	Nodes() []*kube.Node
}

// Cache holds the Nodes and k3s's version. It is safe for concurrent use.
//
// The Nodes' informer exists only while [Cache.Probe] finds the API working. An informer that is left to itself does
// not say that it has lost the API, so its stale Nodes would pass for current. It also waits for up to a minute before
// it tries again, where a new one is filled at once.
type Cache struct {
	connect      Connect
	nodesChanged broadcast.Signal
	recovered    broadcast.Signal

	mu sync.Mutex
	// informer is nil while the API is away.
	informer   *informer
	k3sVersion string
}

// NewCache returns a cache that is empty until the first Probe. Close it after use.
func NewCache(connect Connect) *Cache { return &Cache{connect: connect} }

// Close stops the informer.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopInformerLocked()
}

func (c *Cache) stopInformerLocked() {
	if c.informer != nil {
		c.informer.stop()
		c.informer = nil
	}
}

// Probe asks whether the API works, and starts or stops the informer to match.
func (c *Cache) Probe(ctx context.Context) error {
	client, err := c.connect()
	if err != nil {
		c.Close()
		return err
	}
	_, _ = c.AskK3sVersion(ctx) // The last version that was known will do.
	if err := client.Ready(ctx); err != nil {
		c.Close()
		return err
	}
	return c.ensureInformer(client)
}

func (c *Cache) ensureInformer(client *kube.Client) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.informer != nil && c.informer.client == client {
		return nil
	}
	c.stopInformerLocked()

	started, err := startInformer(client, c.nodesChanged.Send) // It makes no request, so the lock is held across none.
	if err != nil {
		return err
	}
	c.informer = started
	return nil
}

func (c *Cache) currentInformer() *informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.informer
}

// View returns false while the API is away, and until the informer has listed all Nodes.
func (c *Cache) View() (View, bool) {
	current := c.currentInformer()
	if current == nil || !current.nodes.Synced() {
		return nil, false
	}
	return current.nodes, true
}

// NodesChanged returns a channel that is closed when a Node next comes, goes, or changes in what wgjoin judges.
func (c *Cache) NodesChanged() <-chan struct{} { return c.nodesChanged.Next() }

// Recovered returns a channel that is closed when the API next answers while there is no informer. A Probe is then due.
func (c *Cache) Recovered() <-chan struct{} { return c.recovered.Next() }

// Inventory returns every Node: from the informer, or else from the API.
func (c *Cache) Inventory(ctx context.Context) ([]*kube.Node, error) {
	if view, current := c.View(); current {
		return view.Nodes(), nil
	}
	nodes, err := Nodes{Connect: c.connect}.List(ctx)
	if err != nil {
		return nil, err
	}
	if c.currentInformer() == nil {
		c.recovered.Send()
	}
	return nodes, nil
}

// AskK3sVersion asks the server for its version.
func (c *Cache) AskK3sVersion(ctx context.Context) (string, error) {
	version, err := get(c.connect, func(client *kube.Client) (string, error) { return client.GitVersion(ctx) })
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.k3sVersion = version
	return version, nil
}

// KnownK3sVersion returns the version that the server last told, or "".
func (c *Cache) KnownK3sVersion() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.k3sVersion
}

// K3sVersion is KnownK3sVersion, but asks the server if no version is known yet.
func (c *Cache) K3sVersion(ctx context.Context) string {
	if version := c.KnownK3sVersion(); version != "" {
		return version
	}
	version, _ := c.AskK3sVersion(ctx) // The callers can do without.
	return version
}
