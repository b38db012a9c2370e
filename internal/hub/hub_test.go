package hub

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/sandbox"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/lab/stsmock"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	sandbox.Run(m.Run)
}

const role = "arn:aws:iam::123456789012:role/worker"

// table is a link that is only a table of peers.
type table map[wgtypes.Key]wgtypes.Peer

func (t table) peers() ([]wgtypes.Peer, error) { return slices.Collect(maps.Values(t)), nil }

func (t table) change(peers ...wgtypes.PeerConfig) error {
	for _, change := range peers {
		peer := t[change.PublicKey]
		peer.PublicKey, peer.AllowedIPs = change.PublicKey, change.AllowedIPs
		if t[change.PublicKey] = peer; change.Remove {
			delete(t, change.PublicKey)
		}
	}
	return nil
}

type fixture struct {
	*hub
	t       testing.TB
	root    string
	link    table
	k3s     *httptest.Server
	mock    *stsmock.Mock
	guest   string
	api     standin.API
	apiDown atomic.Bool
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, root: t.TempDir(), link: table{}, mock: &stsmock.Mock{}}
	server := standin.NewServer(standin.Flags{"data-dir": {f.root + "/k3s"}})
	f.api = server.Admin
	f.k3s = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.apiDown.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	f.k3s.TLS = server.TLS()
	f.k3s.StartTLS()
	sts := httptest.NewServer(f.mock)
	settings, err := Config{
		PublicAddress: "vps.test", Port: 51820, Address: netip.MustParsePrefix("10.207.0.1/28"), Interface: "wg0", MTU: 1420, ReapAfter: 5 * time.Minute,
		DataDir: "/k3s", APIPort: f.k3s.Listener.Addr().(*net.TCPAddr).Port, STSEndpoint: sts.URL,
	}.Marshal()
	require.NoError(t, err)
	require.NoError(t, disk.Write(f.root+ConfigFile, settings, 0o600))
	require.NoError(t, Create(f.root, ""))
	f.reopen()
	t.Cleanup(func() {
		_ = f.close()
		f.k3s.Close()
		sts.Close()
	})
	invitation, err := f.invite(t.Context(), InviteTerms{})
	require.NoError(t, err)
	_, err = f.allow(t.Context(), []protocol.Role{role})
	require.NoError(t, err)
	f.guest = invitation.Invite
	return f
}

// reopen is a kill and a start: nothing is flushed.
func (f *fixture) reopen() {
	if f.hub != nil {
		f.cluster.Close()
		require.NoError(f.t, f.db.Close())
	}
	var err error
	f.hub, err = open(f.root, slog.New(slog.DiscardHandler))
	require.NoError(f.t, err)
	f.device = f.link
}

func (f *fixture) join(keys protocol.Keys, name string, byRole bool) (protocol.Reply, error) {
	request := protocol.Request{Name: name, WireGuardKey: keys.Tunnel().PublicKey().String(), WantsToken: true, Invite: f.guest}
	if byRole {
		binding := protocol.Binding{Hub: f.identity.Keys.Fingerprint(), Node: keys.Fingerprint(), WireGuardKey: request.WireGuardKey}
		proof, err := binding.Prove(f.t.Context(), f.mock.Assume(role, name), "us-east-1", time.Now())
		require.NoError(f.t, err)
		request.Invite, request.Proofs, request.ProviderID = "", []protocol.Proof{proof}, "aws:///us-east-1a/"+name
	}
	f.limits.failures = nil
	return f.enrol(f.t.Context(), caller{key: keys.Fingerprint()}, request)
}

func TestLeasesStayUniqueUnderAnyOrderOfJoinLeaveAndRestart(t *testing.T) {
	f := newFixture(t)
	keys, held := map[string]protocol.Keys{}, map[string]netip.Addr{}
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			name := fmt.Sprint("n", rapid.IntRange(0, 19).Draw(t, "node"))
			if !keys[name].Whole() {
				keys[name] = protocol.NewKeys()
			}
			switch rapid.SampledFrom([]string{"join", "join", "join", "leave", "restart"}).Draw(t, "action") {
			case "join":
				reply, err := f.join(keys[name], name, false)
				if !held[name].IsValid() && len(held) == 13 {
					require.Equal(t, protocol.PoolFull, fault.From(err).Code)
					continue
				}
				require.NoError(t, err)
				if address := reply.Lease.Address.Addr(); address != held[name] {
					require.NotContains(t, held, name)
					require.NotContains(t, slices.Collect(maps.Values(held)), address)
					held[name] = address
				}
			case "leave":
				_, err := f.goodbye(t.Context(), caller{key: keys[name].Fingerprint()}, struct{}{})
				require.Equal(t, held[name].IsValid(), err == nil)
				delete(held, name)
			case "restart":
				f.reopen()
			}
			require.Len(t, f.link, len(held))
		}
	})
}

func TestLeasesThatShareACommitKeepTheirLimitsAndFailTogether(t *testing.T) {
	f := newFixture(t)
	invite := f.useInvite(InviteTerms{Uses: 2})
	apply := func(names ...string) (all []*application) {
		for _, name := range names {
			keys := protocol.NewKeys()
			all = append(all, &application{lease: lease{Key: keys.Fingerprint(), WireGuardKey: keys.Tunnel().PublicKey().String(), Member: report.Member{Name: name, Invite: invite}}})
		}
		f.grantAll(all)
		return all
	}
	require.NoError(t, f.db.Close())
	for _, a := range apply("a", "b", "c") {
		require.ErrorContains(t, a.err, "cannot write its database")
	}
	assert.Equal(t, newRoster(), f.members)
	assert.Zero(t, f.invites[invite].Used)
	assert.Zero(t, f.pool.cursor)

	f.reopen()
	all := apply("a", "a", "b", "c")
	require.ErrorContains(t, all[1].err, "is taken")
	require.ErrorContains(t, all[3].err, "used up")
	f.reopen()
	assert.Equal(t, "10.207.0.2 10.207.0.3 2", fmt.Sprint(f.members.byName["a"].Address, f.members.byName["b"].Address, f.invites[invite].Used))
}

func TestAnInstanceGetsANewKeyOnlyOnceItsOldTunnelIsDead(t *testing.T) {
	const id = "i-0123456789abcdef0"
	f, old, fresh := newFixture(t), protocol.NewKeys(), protocol.NewKeys()
	_, err := f.join(old, id, true)
	require.NoError(t, err)
	long := time.Now().Add(-time.Hour)
	f.started, f.members.byKey[old.Fingerprint()].Enrolled = long, long
	peer := f.link[old.Tunnel().PublicKey()]
	peer.LastHandshakeTime = time.Now().Add(-2 * time.Minute)
	f.link[peer.PublicKey] = peer
	_, err = f.join(fresh, id, true)
	require.ErrorContains(t, err, "whose tunnel is alive")

	peer.LastHandshakeTime, f.members.byKey[old.Fingerprint()].Handshake = long, long
	f.link[peer.PublicKey] = peer
	_, err = f.join(fresh, id, true)
	require.NoError(t, err)
	assert.Equal(t, []wgtypes.Key{fresh.Tunnel().PublicKey()}, slices.Collect(maps.Keys(f.link)))
}

func TestWithoutTheAPIPeersReturnAndARemovalCutsOffAtOnce(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	_, err := f.join(keys, "n", false)
	require.NoError(t, err)
	f.k3s.Close()
	clear(f.link)
	f.reopen()
	_, err = f.syncPeers()
	require.NoError(t, err)
	assert.Len(t, f.link, 1)

	_, err = f.join(protocol.NewKeys(), "m", false)
	assert.Equal(t, protocol.Unavailable, fault.From(err).Code)
	lines, err := f.remove(t.Context(), Removal{Name: "n"})
	require.NoError(t, err)
	assert.Contains(t, lines[0], "will finish that")
	f.reopen()
	_, err = f.syncPeers()
	require.NoError(t, err)
	assert.Empty(t, f.link)
	assert.Equal(t, report.Leaving, f.members.byKey[keys.Fingerprint()].State, "its address is freed last")
}

func TestADamagedDatabaseIsAnErrorAndNeverAnEmptyPool(t *testing.T) {
	f := newFixture(t)
	_, err := f.join(protocol.NewKeys(), "n", false)
	require.NoError(t, err)
	whole, err := f.snapshot(t.Context(), struct{}{})
	require.NoError(t, err)
	page := os.Getpagesize()
	for name, data := range map[string][]byte{
		"missing":      nil,
		"empty":        {},
		"not bbolt":    slices.Repeat([]byte("junk"), page*4),
		"cut short":    whole[:2*page],
		"zeroed pages": slices.Concat(whole[:2*page], make([]byte, len(whole)-2*page)),
		"a bad record": bytes.ReplaceAll(whole, []byte(`"address":"10.`), []byte(`"address":"xx.`)),
	} {
		path := filepath.Join(t.TempDir(), "hub.db")
		if data != nil {
			require.NoError(t, os.WriteFile(path, data, 0o600))
		}
		_, _, err := openDatabase(path)
		require.ErrorContains(t, err, "is damaged", name)
		after, _ := os.ReadFile(path)
		assert.Len(t, after, len(data), name)
	}
}

func TestRefusalsCannotPushOutTheNodesThatLeft(t *testing.T) {
	var h hub
	h.remember(report.Member{Name: "left", State: report.Gone})
	for i := range 3 * maxHistory {
		assert.True(t, h.remember(report.Member{Name: fmt.Sprint(i), State: report.Refused}))
		assert.False(t, h.remember(report.Member{Name: fmt.Sprint(i), State: report.Refused}))
	}
	assert.Len(t, h.history, maxHistory+1)
	assert.Equal(t, "left", h.history[0].Name)
}

func TestASourceThatFailsGetsNoSTSCallsForAWhile(t *testing.T) {
	var l limits
	now, bad := time.Now(), netip.MustParseAddr("2001:db8::1")
	for range failureBurst {
		require.True(t, l.failed(bad, now))
	}
	assert.False(t, l.mayAskSTS(bad.Next(), now), "nor does the rest of its /64")
	assert.True(t, l.mayAskSTS(netip.MustParseAddr("198.51.100.1"), now))
	assert.True(t, l.mayAskSTS(bad, now.Add(time.Second)))
}
