// Package control makes the link's peers, the bootstrap tokens and the Nodes match the hub's records.
//
// All work for one lease goes through a work queue, which hands a key to one goroutine at
// a time. That keeps a lease's calls to Kubernetes in order with no lock, so no lease waits for another.
package control

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// workers matches the connections that the Kubernetes client has.
const workers = 32

// Controller is safe for concurrent use. Its methods need [Controller.Work] to run.
type Controller struct {
	Peers   *Peers
	Cluster *Cluster

	store     store.Store
	reapAfter time.Duration
	metrics   *metrics.Metrics
	log       *slog.Logger
	queue     *queue
	members   *members
}

// New returns a controller for the leases in s, the peers on device, and the Nodes of server.
func New(cfg config.Hub, s store.Store, device Device, server *k3s.Server,
	m *metrics.Metrics, log *slog.Logger) *Controller {
	c := &Controller{store: s, reapAfter: cfg.ReapAfter, metrics: m, log: log, queue: newQueue()}
	c.members = &members{byKey: map[protocol.Fingerprint]member{}}
	own := registry.Pool{Own: cfg.Address, Keys: []string{cfg.PublicKey()}}
	c.Peers = &Peers{own, cfg.Adopt, s, device, c.members, rate.NewLimiter(rate.Every(handshakeGap), 1)}
	c.Cluster = &Cluster{Server: server, changed: func(name string) {
		if l, found := s.Snapshot().ByName(name); found {
			c.queue.Add(l.Key)
		}
	}}
	return c
}

// Work takes leases from the queue until ctx ends.
func (c *Controller) Work(ctx context.Context) {
	c.queue.work(ctx, workers, func(key protocol.Fingerprint) error { return c.reconcile(ctx, key) })
}

// Members returns the leases' members as the operator sees them.
func (c *Controller) Members() (list []registry.Member) {
	for _, l := range c.store.Snapshot().Leases.All() {
		if l.Handshake = c.members.get(l).Handshake; l.Notice.Final() {
			l.State = registry.Leaving
		}
		list = append(list, l.Member)
	}
	return list
}

// Called notes a request from the holder of a lease.
func (c *Controller) Called(l registry.Lease) {
	c.members.change(l, func(m *member) { m.Liveness = m.Called(l) })
}

// Reconcile waits for a lease's turn, and then does what its record, its Node and its silence ask for.
func (c *Controller) Reconcile(ctx context.Context, key protocol.Fingerprint) error {
	_, err := inTurn(ctx, c.queue, key, func() (none struct{}, _ error) { return none, c.reconcile(ctx, key) })
	return err
}

func (c *Controller) reconcile(ctx context.Context, key protocol.Fingerprint) error {
	l, found := c.store.Snapshot().Leases.Get(key)
	nodes := c.Cluster.Cache()
	switch {
	case found && l.State == registry.Leaving:
		return c.finishRemoval(ctx, l)
	case !found || !nodes.Synced():
		return nil
	}
	l, err := c.see(ctx, l, nodes.Node(l.Name), false)
	cause, _ := registry.Judge(l, nodes.Node(l.Name), c.members.get(l).Liveness, c.reapAfter)
	if err == nil && cause != "" {
		return c.reap(ctx, l)
	} else if err == nil && l.TokenSpent(false) {
		return c.retireToken(ctx, l)
	}
	return err
}

// see records what the Node of a lease's name shows. With called, its machine has just spoken to the hub.
func (c *Controller) see(ctx context.Context, l registry.Lease, node *kube.Node, called bool) (registry.Lease, error) {
	alive, now := called || c.members.get(l).Heard, time.Now()
	note := func(l *registry.Lease) { *l = l.Seen(node, alive, now) }
	seen, err := store.Amend(ctx, c.store, store.Deferred, l.Key, note)
	if err == nil && seen.Joined.Equal(now) { // This call, and no other, saw it Ready for the first time.
		c.metrics.JoinTime.Observe(max(seen.Joined.Sub(seen.Enrolled).Seconds(), 0))
	}
	return seen, err
}

// Refresh reads the link and every Node once, so that Members is up to date whether or not the rounds run.
func (c *Controller) Refresh(ctx context.Context) {
	_, _ = c.Peers.Observe(ctx) // What was last seen will do, here and below.
	leases := c.store.Snapshot().Leases
	if nodes, err := c.Cluster.Nodes(ctx); err == nil {
		byName := map[string]*kube.Node{}
		for _, node := range nodes {
			byName[node.Name] = node
		}
		for _, l := range leases.All() {
			_, _ = c.see(ctx, l, byName[l.Name], false)
		}
	}
}

// member is what is known of a lease only while the hub runs.
type member struct {
	registry.Liveness
	token Token
}

type members struct {
	mu    sync.Mutex
	byKey map[protocol.Fingerprint]member
}

func (all *members) get(l registry.Lease) member { return all.change(l, func(*member) {}) }

func (all *members) change(l registry.Lease, change func(*member)) member {
	all.mu.Lock()
	defer all.mu.Unlock()
	m, found := all.byKey[l.Key]
	if !found {
		m.Liveness = registry.NewLiveness(l)
	}
	change(&m)
	all.byKey[l.Key] = m
	return m
}

// forget drops those whose key is no longer wanted.
func (all *members) forget(unwanted func(protocol.Fingerprint) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.byKey, func(key protocol.Fingerprint, _ member) bool { return unwanted(key) })
}
