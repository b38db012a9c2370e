// Package control makes the link's peers, the bootstrap tokens and the Nodes match the hub's records.
//
// All work for one lease goes through a work queue, which hands a key to one goroutine at
// a time. That keeps a lease's calls to Kubernetes in order with no lock, so no lease waits for another.
package control

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/directory"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// workers matches the connections that the Kubernetes client has.
const workers = 32

// Controller is safe for concurrent use. Its methods need [Controller.Work] to run.
type Controller struct {
	Peers   *Peers
	Cluster *Cluster
	Uplink  *Uplink
	Hubs    *Hubs
	// Directory needs [Controller.Publish] to run.
	Directory *directory.Directory

	store     store.Store
	reapAfter time.Duration
	metrics   *metrics.Metrics
	log       *slog.Logger
	queue     *queue
	members   *members
	instances instances
	releases  chan registry.Lease
	// orphans is by the UID of their Nodes, and belongs to the rounds.
	orphans map[string]registry.Liveness
}

// New returns a controller for the leases in s, the peers on device, and the Nodes of server.
// The fleet is nil if the hub has no credentials for its cloud.
func New(cfg config.Hub, s store.Store, device Device, server *k3s.Server, fleet cloud.Fleet,
	m *metrics.Metrics, log *slog.Logger) *Controller {
	c := &Controller{store: s, reapAfter: cfg.ReapAfter, metrics: m, log: log, queue: newQueue()}
	c.Directory = directory.New(s.Snapshot(), time.Now())
	c.members = &members{byKey: map[protocol.Fingerprint]member{}}
	c.instances.fleet, c.instances.questions = fleet, make(chan []k3sinstall.ProviderID, 1)
	c.releases = make(chan registry.Lease, maxReleases)
	own := registry.Pool{Own: cfg.Address, Own6: cfg.Address6, Keys: []string{cfg.PublicKey()}}
	c.Uplink = &Uplink{targets: cfg.ProbeTargets(), log: log}
	c.Cluster = &Cluster{Server: server, wake: make(chan struct{}, 1), changed: func(name string) {
		if l, found := s.Snapshot().ByName(name); found {
			c.queue.Add(l.Key)
		}
	}}
	c.Hubs = &Hubs{
		self: cfg.Address.Addr(), profile: cfg.Profile(), store: s, cluster: c.Cluster, log: log,
		wake: make(chan struct{}, 1),
	}
	c.Peers = &Peers{
		own: own, adopted: cfg.Adopt, store: s, device: device, members: c.members, uplink: c.Uplink, hubs: c.Hubs,
		pacer: rate.NewLimiter(rate.Every(handshakeGap), 1),
	}
	return c
}

// Work takes leases from the queue until ctx ends. Of several hubs, only the reaper acts on them unasked.
func (c *Controller) Work(ctx context.Context) {
	c.queue.work(ctx, workers, func(key protocol.Fingerprint) error {
		if !c.Hubs.Reaps() {
			return nil
		}
		return c.reconcile(ctx, key)
	})
}

// Members returns the leases' members, with their handshakes as the link has them now. It records nothing.
func (c *Controller) Members() []registry.Member { return c.view(nil) }

// Inspect is Members with each Node as the API has it now, whether or not the rounds run.
func (c *Controller) Inspect(ctx context.Context) []registry.Member {
	nodes, err := c.Cluster.Nodes(ctx)
	if err != nil { // What was last seen will do.
		return c.view(nil)
	}
	byName := map[string]*kube.Node{}
	for _, node := range nodes {
		byName[node.Name] = node
	}
	return c.view(byName)
}

// view takes nil if the Nodes are not known.
func (c *Controller) view(nodes map[string]*kube.Node) (list []registry.Member) {
	all, _ := c.Peers.device.Peers() // Without the link, what was last seen will do.
	peers := netmap.PeersByKey(wgtypes.Device{Peers: all})
	for _, l := range c.store.Snapshot().Leases.All() {
		live := c.members.get(l).Liveness
		if peer := peers[keyOf(l.WireGuardKey)]; peer != nil {
			live = live.Observe(peer.LastHandshakeTime, peer.ReceiveBytes)
		}
		if nodes != nil && l.State != registry.Leaving {
			l = l.Seen(nodes[l.Name], live.Heard, time.Now())
		}
		if live.Instance.Exists() && !live.Heard {
			l.Instance = live.Instance
		}
		l.Handshake = live.Handshake
		if l.Notice.Final() {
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
	case !found || !nodes.Synced() || !c.Hubs.Reaps():
		return nil
	}
	node := nodes.Node(l.Name)
	l, err := c.see(ctx, l, node, false)
	marksErr := c.restoreMarks(ctx, l, node) // A Node that refuses them must still be reaped.
	cause, _ := registry.Judge(l, node, c.members.get(l).Liveness, c.reapAfter)
	switch {
	case err != nil:
		return err
	case cause != "":
		return c.reap(ctx, l)
	case l.TokenSpent(false):
		return c.retireToken(ctx, l)
	case l.Owns(node) && l.Ephemeral != node.Ephemeral:
		client, err := c.Cluster.Client()
		if err != nil {
			return err
		}
		return client.Nodes().MarkEphemeral(ctx, node, l.Ephemeral)
	}
	return marksErr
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

// Pool returns what can be leased.
func (c *Controller) Pool(ctx context.Context) (registry.Pool, error) {
	pool, err := c.Peers.pool()
	if err == nil {
		pool.Nodes, err = c.Cluster.Inventory(ctx)
	}
	pool.Remembered = c.Directory.Remembered(time.Now())
	return pool, err
}
