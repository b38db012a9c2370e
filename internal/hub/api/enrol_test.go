package api

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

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
				_, err := f.goodbye(f.ctx, caller{key: keys[name].Fingerprint(), version: protocol.Current}, protocol.Goodbye{})
				require.Equal(t, held[name].IsValid(), err == nil)
				delete(held, name)
			case "restart":
				f.restart()
			}
			require.Len(t, f.link.keys(), len(held))
		}
	})
}

func TestAnInstanceGetsANewKeyOnlyOnceItsOldTunnelIsDead(t *testing.T) {
	f, old, fresh := newFixture(t), protocol.NewKeys(), protocol.NewKeys()
	f.mustJoin(old, instance, true)
	long := time.Now().Add(-time.Hour)
	_, err := store.Amend(f.ctx, f.Store, store.Durable, old.Fingerprint(),
		func(l *registry.Lease) { l.Enrolled = long })
	require.NoError(t, err)
	f.link.edit(old.Tunnel().PublicKey(), func(p *wgtypes.Peer) {
		p.LastHandshakeTime = time.Now().Add(-2 * time.Minute)
	})
	_, err = f.join(fresh, instance, true)
	require.ErrorContains(t, err, "whose tunnel is alive")

	f.link.edit(old.Tunnel().PublicKey(), func(p *wgtypes.Peer) { p.LastHandshakeTime = long })
	f.mustJoin(fresh, instance, true)
	assert.Equal(t, []wgtypes.Key{fresh.Tunnel().PublicKey()}, f.link.keys())
}

func TestWithoutTheAPIPeersReturnAndARemovalCutsOffAtOnce(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	f.mustJoin(keys, "n", false)
	f.setAPIDown(true)
	clear(f.link.peers)
	restart := func() {
		f.restart()
		_, err := f.Control.Peers.Sync(f.ctx)
		require.NoError(t, err)
	}
	restart()
	assert.Len(t, f.link.keys(), 1)

	_, err := f.join(protocol.NewKeys(), "m", false)
	assert.Equal(t, protocol.Unavailable, fault.From(err).Code)
	lines, err := f.remove(f.ctx, Removal{Name: "n"})
	require.NoError(t, err)
	assert.Contains(t, lines[0], "will finish that")
	assert.Empty(t, f.link.keys())
	restart()
	assert.Empty(t, f.link.keys())
	l, _ := f.Store.Snapshot().ByName("n")
	assert.Equal(t, registry.Leaving, l.State, "its address is freed last")
}

func TestAPeerThatIsAddedAsItsLeaseEndsDoesNotStay(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	f.mustJoin(keys, "n", false)
	f.link.before.Store(new(func() {
		_, err := f.remove(f.ctx, Removal{Name: "n"})
		assert.NoError(t, err)
	}))
	_, err := f.join(keys, "n", false)
	assert.True(t, fault.Has(err, protocol.Removed), err)
	assert.Empty(t, f.link.keys())
	assert.Zero(t, f.count(secrets))
}

// No stored request has an invite or a proof that is good here, and neither has anything made from one.
func FuzzEnrol(f *testing.F) {
	for _, name := range []string{"enrol-by-invite", "enrol-by-role"} {
		f.Add(sample.Read(f, "../../../testdata/format-1/protocol/"+name+".json"))
	}
	hub, who := newFixture(f), caller{key: protocol.NewKeys().Fingerprint(), version: protocol.Current}
	serve := handle(func(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
		for i := range request.Proofs {
			// The fingerprint is no secret, and gets the rest of a proof read.
			request.Proofs[i].Hub = hub.Config.Keys.Fingerprint()
		}
		hub.limits.failures, hub.limits.sts = nil, nil
		return hub.enrol(ctx, who, request)
	})
	f.Fuzz(func(t *testing.T, body []byte) {
		reply := httptest.NewRecorder()
		serve(reply, httptest.NewRequest(http.MethodPost, "/v1/enrol", bytes.NewReader(body)))
		assert.NotEqual(t, http.StatusOK, reply.Code)
		assert.Empty(t, hub.link.keys())
	})
}
