package api

import (
	"context"
	"io"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/lab/stsmock"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	sandbox.Run(m.Run)
}

const (
	role     = "arn:aws:iam::123456789012:role/worker"
	instance = "i-0123456789abcdef0"
)

// table is a link that is only a table of peers.
type table struct {
	mu    sync.Mutex
	peers map[wgtypes.Key]wgtypes.Peer
	// before, if set, runs once, just before the next change lands.
	before atomic.Pointer[func()]
}

func (t *table) Peers() ([]wgtypes.Peer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.peers)), nil
}

func (t *table) Change(changes []wgtypes.PeerConfig) error {
	if before := t.before.Swap(nil); before != nil {
		(*before)()
	}
	for _, change := range changes {
		t.edit(change.PublicKey, func(peer *wgtypes.Peer) {
			if change.ReplaceAllowedIPs {
				peer.AllowedIPs = nil
			}
			peer.PublicKey, peer.AllowedIPs = change.PublicKey, slices.Concat(peer.AllowedIPs, change.AllowedIPs)
			peer.AllowedIPs = slices.CompactFunc(peer.AllowedIPs, func(a, b net.IPNet) bool { return a.IP.Equal(b.IP) })
			if change.Remove {
				*peer = wgtypes.Peer{}
			}
		})
	}
	return nil
}

func (t *table) edit(key wgtypes.Key, change func(*wgtypes.Peer)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	peer := t.peers[key]
	change(&peer)
	if peer.PublicKey == key {
		t.peers[key] = peer
	} else {
		delete(t.peers, key)
	}
}

func (t *table) keys() (keys []wgtypes.Key) {
	peers, _ := t.Peers()
	for _, peer := range peers {
		keys = append(keys, peer.PublicKey)
	}
	return keys
}

// fixture is a hub with a real store and controller, the stand-in k3s, and a table for a link.
type fixture struct {
	*Server
	t          testing.TB
	ctx        context.Context
	root       host.Root
	link       *table
	sts        *stsmock.Mock
	inviteText string
	api        standin.API
	stop       func()
	// fleet is for the next restart.
	fleet cloud.Fleet
	// heardFrom has reached the hub in each round.
	heardFrom netip.Addr
	// intercept, if set, sees each request to k3s first, and may answer it.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, root: host.Root(t.TempDir()), sts: &stsmock.Mock{}, stop: func() {}}
	f.heardFrom = netip.MustParseAddr("198.51.100.1")
	f.link = &table{peers: map[wgtypes.Key]wgtypes.Peer{}}
	server := standin.NewServer(standin.Flags{"data-dir": {f.root.At("k3s")}})
	k3s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := f.intercept.Load(); intercept == nil || !(*intercept)(w, r) {
			server.ServeHTTP(w, r)
		}
	}))
	f.api, k3s.TLS, k3s.Config.ErrorLog = server.Admin, server.TLS(), log.New(io.Discard, "", 0)
	k3s.StartTLS()
	sts := httptest.NewServer(f.sts)
	f.Server = &Server{Config: config.Hub{Identity: config.NewIdentity(""), Config: config.Config{
		PublicAddress: "vps.test", Port: 51820, Address: netip.MustParsePrefix("10.207.0.1/28"), MTU: 1420,
		ReapAfter: 5 * time.Minute, DataDir: "/k3s", APIPort: k3s.Listener.Addr().(*net.TCPAddr).Port,
		STSEndpoint: &url.URL{Scheme: "http", Host: sts.Listener.Addr().String()},
	}}}
	require.NoError(t, store.Create(f.root.At("hub.db")))
	f.restart()
	t.Cleanup(func() {
		f.stop()
		k3s.Close()
		sts.Close()
	})
	f.useInvite(InviteTerms{})
	_, err := f.allow(f.ctx, []protocol.Role{role})
	require.NoError(t, err)
	return f
}

// restart is a kill and a start: the new hub gets the file as it was before the old one flushed.
func (f *fixture) restart() {
	path := f.root.At("hub.db")
	unflushed := sample.Read(f.t, path)
	f.stop()
	require.NoError(f.t, os.WriteFile(path, unflushed, 0o600))
	db, err := store.Open(path)
	require.NoError(f.t, err)
	cfg, counts, quiet := f.Config, metrics.New(), slog.New(slog.DiscardHandler)
	c := control.New(cfg, db, f.link, cfg.Server(f.root), f.fleet, counts, quiet)
	f.Server = &Server{
		Config: cfg, Store: db, Control: c, Verifier: aws.NewVerifier(cfg.STSEndpoint), Metrics: counts, Log: quiet,
	}
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	work.Go(func() { c.Work(ctx) })
	work.Go(func() { c.AskCloud(ctx) })
	work.Go(func() { c.ReleaseDrained(ctx) })
	f.ctx, f.stop = ctx, func() {
		cancel()
		work.Wait()
		c.Cluster.Close()
		_ = db.Close()
	}
}

func (f *fixture) setAPIDown(down bool) {
	f.intercept.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	}))
}

func (f *fixture) useInvite(terms InviteTerms) {
	invitation, err := f.invite(f.ctx, terms)
	require.NoError(f.t, err)
	f.inviteText = invitation.Invite
}

func (f *fixture) join(keys protocol.Keys, name string, byRole bool) (protocol.Reply, error) {
	request := protocol.Request{
		Name: name, WireGuardKey: keys.Tunnel().PublicKey().String(), WantsToken: true, Invite: f.inviteText,
	}
	if byRole {
		binding := protocol.Binding{
			Hub: f.Config.Keys.Fingerprint(), Node: keys.Fingerprint(), WireGuardKey: request.WireGuardKey,
		}
		proof, err := aws.Sign(f.ctx, binding, f.sts.Assume(role, name), "us-east-1", time.Now())
		require.NoError(f.t, err)
		request.Invite, request.Proofs, request.ProviderID = "", []protocol.Proof{proof}, "aws:///us-east-1a/"+name
	}
	f.limits.failures = nil
	return f.enrol(f.ctx, caller{key: keys.Fingerprint(), version: protocol.Current}, request)
}

func (f *fixture) mustJoin(keys protocol.Keys, name string, byRole bool) protocol.Reply {
	reply, err := f.join(keys, name, byRole)
	require.NoError(f.t, err)
	return reply
}

// register makes the Node that the machine with this lease would, and leaves it not Ready.
func (f *fixture) register(name string, reply protocol.Reply, providerID string, taints ...standin.Taint) {
	var node standin.Object
	node.Metadata.Name, node.Spec.ProviderID, node.Spec.Taints = name, providerID, taints
	node.Status.Addresses = []standin.Address{{Type: "InternalIP", Address: reply.Lease.Address.Addr().String()}}
	node.Status.Conditions = []standin.Condition{{Type: "Ready", Status: "Unknown"}}
	_, status := f.api.Call(http.MethodPost, standin.Nodes, node)
	require.Equal(f.t, http.StatusCreated, status)
}

func (f *fixture) eventually(what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		require.True(f.t, time.Now().Before(deadline), "gave up waiting until "+what)
	}
}

// watch is a round that counts as this long. It begins once the cache has caught up, and ends when its work is done.
func (f *fixture) watch(watched time.Duration) {
	f.eventually("the cache has every Node", func() bool {
		cache := f.Control.Cluster.Cache()
		if cache == nil {
			_, err := f.Control.Round(f.ctx, 0)
			require.NoError(f.t, err)
		}
		nodes, _ := f.api.Call(http.MethodGet, standin.Nodes, nil)
		return cache.Synced() && len(cache.Nodes()) == len(nodes.Items) &&
			!slices.ContainsFunc(nodes.Items, func(o standin.Object) bool {
				return cache.Node(o.Metadata.Name) == nil || cache.Node(o.Metadata.Name).UID != o.Metadata.UID
			})
	})
	f.Control.Uplink.Reached(f.heardFrom)
	saw, err := f.Control.Round(f.ctx, watched)
	require.NoError(f.t, err)
	require.True(f.t, saw)
	for key := range f.Store.Snapshot().Leases.All() {
		require.NoError(f.t, f.Control.Reconcile(f.ctx, key))
	}
}

func (f *fixture) leases() int { return f.Store.Snapshot().Leases.Len() }

func (f *fixture) count(path string) int {
	list, _ := f.api.Call(http.MethodGet, path, nil)
	return len(list.Items)
}
