package hub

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
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestLeasesStayUniqueUnderAnyOrderOfJoinLeaveAndRestart(t *testing.T) {
	f := newFixture(t)
	keys := map[string]protocol.Keys{}
	held := map[string]netip.Addr{}
	join := func(t *rapid.T, name string) {
		reply, err := f.joinByInvite(keys[name], name)
		if !held[name].IsValid() && len(held) == f.cfg.Capacity() {
			require.Equal(t, protocol.PoolFull, fault.From(err).Code)
			return
		}
		require.NoError(t, err)
		if address := reply.Lease.Address.Addr(); address != held[name] {
			require.NotContains(t, held, name)
			require.NotContains(t, slices.Collect(maps.Values(held)), address)
			held[name] = address
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			name := fmt.Sprint("n", rapid.IntRange(0, 19).Draw(t, "node"))
			if !keys[name].Whole() {
				keys[name] = protocol.NewKeys()
			}
			switch rapid.SampledFrom([]string{"join", "join", "join", "leave", "restart"}).Draw(t, "action") {
			case "join":
				join(t, name)
			case "leave":
				_, err := f.routes.Workers.Goodbye(t.Context(), f.caller(keys[name]), protocol.Goodbye{})
				require.Equal(t, held[name].IsValid(), err == nil)
				delete(held, name)
			case "restart":
				f.restart()
			}
			require.Len(t, f.peers.Keys(), len(held))
		}
	})
}

func TestAnInstanceGetsANewKeyOnlyOnceItsOldTunnelIsDead(t *testing.T) {
	f := newFixture(t)
	old := protocol.NewKeys()
	f.must(f.joinByRole(old, instance))
	longAgo := time.Now().Add(-time.Hour)
	_, err := store.Amend(t.Context(), f.store, store.Durable, old.Fingerprint(),
		func(l *registry.Lease) { l.Enrolled = longAgo })
	require.NoError(t, err)
	shookHands := func(at time.Time) {
		f.peers.Edit(old.Tunnel().PublicKey(), func(p *wgtypes.Peer) { p.LastHandshakeTime = at })
	}

	fresh := protocol.NewKeys()
	shookHands(time.Now().Add(-2 * time.Minute))
	_, err = f.joinByRole(fresh, instance)
	require.ErrorContains(t, err, "whose tunnel is alive")

	shookHands(longAgo)
	f.must(f.joinByRole(fresh, instance))
	assert.Equal(t, []wgtypes.Key{fresh.Tunnel().PublicKey()}, f.peers.Keys())
}

func TestWithoutTheAPIPeersReturnAndARemovalCutsOffAtOnce(t *testing.T) {
	f := newFixture(t)
	f.must(f.joinByInvite(protocol.NewKeys(), "n"))
	f.setAPIDown(true)
	f.peers.Flush()
	f.restart()
	assert.Len(t, f.peers.Keys(), 1)

	_, err := f.joinByInvite(protocol.NewKeys(), "m")
	assert.Equal(t, protocol.Unavailable, fault.From(err).Code)
	lines, err := f.admin.Remove(t.Context(), admin.Removal{Name: "n"})
	require.NoError(t, err)
	assert.Contains(t, lines[0], "will finish that")
	assert.Empty(t, f.peers.Keys())
	f.restart()
	assert.Empty(t, f.peers.Keys())
	lease, _ := f.store.Snapshot().ByName("n")
	assert.Equal(t, registry.Leaving, lease.State, "its address is freed last")
}

func TestAnEnrolmentThatItsRemovalOvertakesLeavesNeitherPeerNorToken(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	f.must(f.joinByInvite(keys, "n"))
	f.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && r.URL.Path == secrets {
			_, err := f.admin.Remove(t.Context(), admin.Removal{Name: "n"})
			assert.NoError(t, err)
		}
		return false
	}))
	_, err := f.joinByInvite(keys, "n")
	assert.True(t, fault.Has(err, protocol.Removed), err)
	assert.Empty(t, f.peers.Keys())
	assert.Zero(t, f.count(secrets))
}

func TestAHubThatNeverSawANodesTokenGivesTheSameOne(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	first := f.must(f.joinByInvite(keys, "n"))
	f.restart()
	assert.Equal(t, first.Token, f.must(f.joinByInvite(keys, "n")).Token)
	assert.NotContains(t, string(sample.Read(t, f.databasePath())), first.Token[len(first.Token)-16:])
}

func TestAnEnrolmentInAnotherProtocolShowsAmongTheNodes(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	who := f.caller(keys)
	who.Version = protocol.Current + 1
	request := protocol.Request{Name: "n", WireGuardKey: keys.Tunnel().PublicKey().String(), Invite: f.inviteText}
	_, err := f.routes.Enroller.Enrol(t.Context(), who, request)
	require.Error(t, err)

	listed, err := f.admin.Nodes(t.Context(), admin.Listing{})
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Equal(t, report.Refused, listed[0].State)
	assert.Equal(t, protocol.WrongProtocol, listed[0].Code)
	assert.True(t, listed[0].Failing)
}

// No stored request has an invite or a proof that is good here, and neither has anything made from one.
func FuzzEnrol(f *testing.F) {
	for _, name := range []string{"enrol-by-invite", "enrol-by-role"} {
		f.Add(sample.Read(f, "../../testdata/format-1/protocol/"+name+".json"))
	}
	hub := newFixture(f)
	who := hub.caller(protocol.NewKeys())
	serve := api.JSON(func(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
		for i := range request.Proofs { // The fingerprint is no secret, and gets the rest of a proof read.
			request.Proofs[i].Hub = hub.cfg.Keys.Fingerprint()
		}
		return newEnroller(hub.components, hub.controllers, api.NewLimits()).Enrol(ctx, who, request)
	})
	f.Fuzz(func(t *testing.T, body []byte) {
		reply := httptest.NewRecorder()
		serve(reply, httptest.NewRequest(http.MethodPost, "/v1/enrol", bytes.NewReader(body)))
		assert.NotEqual(t, http.StatusOK, reply.Code)
		assert.Empty(t, hub.peers.Keys())
	})
}
