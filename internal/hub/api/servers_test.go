package api

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// withFellow makes the hub one of two, and returns the other.
func (f *fixture) withFellow() registry.Hub {
	self, other := f.Control.Hubs.Self(), registry.Hub{
		Name: "other", Address: f.Config.Address.Addr().Next(), Added: time.Now(), Profile: registry.Profile{
			PublicKey: protocol.NewKeys().Tunnel().PublicKey().String(), Endpoint: "198.51.100.7:51820", MTU: 1380,
		},
	}
	self.Name = "self"
	_, err := store.Update(f.ctx, f.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.WithHub(self).WithHub(other), nil
	})
	require.NoError(f.t, err)
	return other
}

func TestOnlyTheHubsOwnKeyMayMoveOrRemoveAHub(t *testing.T) {
	f := newFixture(t)
	other := f.withFellow()
	moved := peerhub.Greeting{Address: other.Address, Profile: other.Profile}
	moved.Profile.PublicKey = protocol.NewKeys().Tunnel().PublicKey().String()
	stranger := caller{key: protocol.NewKeys().Fingerprint(), version: protocol.Current}
	_, err := f.greet(f.ctx, stranger, moved)
	require.ErrorIs(t, err, errNoHub)
	_, err = f.leave(f.ctx, stranger, other.Address)
	require.ErrorIs(t, err, errNoHub)
	peers := func() (keys []string) {
		_, err := f.Control.Peers.Sync(f.ctx)
		require.NoError(t, err)
		for _, key := range f.link.keys() {
			keys = append(keys, key.String())
		}
		return keys
	}
	assert.Equal(t, []string{other.PublicKey}, peers())

	_, err = f.greet(f.ctx, caller{key: f.Config.Keys.Fingerprint(), version: protocol.Current}, moved)
	require.NoError(t, err)
	assert.Equal(t, []string{moved.Profile.PublicKey}, peers(), "the link follows before the records do")
}

func TestALeaseHasEveryHubAndItsTermsHoldAtEach(t *testing.T) {
	f := newFixture(t)
	alone := f.common().Version()
	other := f.withFellow()
	lease := f.common()
	assert.Equal(t, []netip.Prefix{f.Config.Address.Masked()}, lease.Peers[0].AllowedIPs)
	assert.Equal(t, []netip.Prefix{netip.PrefixFrom(other.Address, 32)}, lease.Peers[1].AllowedIPs)
	assert.Equal(t, "https://"+other.Address.String(), lease.Roster[1].Server[:len("https://10.207.0.2")])
	assert.Equal(t, 1380, lease.MTU)
	var line strings.Builder
	invitation, err := f.invite(f.ctx, InviteTerms{})
	require.NoError(t, err)
	invitation.WriteText(&line)
	assert.Contains(t, line.String(), "wgjoin up --hub 198.51.100.7:51820 --hub vps.test:51820 --hub-fingerprint")

	alone.MTU = lease.MTU
	assert.True(t, f.mustRenew(alone), "a worker from before learns of the new hub")
	theirs := *lease
	theirs.Peers = []protocol.Peer{lease.Peers[1], lease.Peers[0]}
	terms := theirs.Version()
	assert.False(t, f.mustRenew(terms))
}

func TestAServersInviteIsBrief(t *testing.T) {
	f := newFixture(t)
	for _, life := range []time.Duration{0, 2 * time.Hour} {
		_, err := f.inviteServer(f.ctx, life)
		require.ErrorContains(t, err, "must be brief")
	}
	invitation, err := f.inviteServer(f.ctx, ServerInviteLife)
	require.NoError(t, err)
	_, err = f.Store.Snapshot().CheckServerInvite(invitation.Invite, time.Now().Add(ServerInviteLife+time.Second))
	require.ErrorContains(t, err, "expired")
}

func TestAHubReachesAWorkerThatDoesNotKnowItThroughTheOneThatItDoes(t *testing.T) {
	f := newFixture(t)
	keys := protocol.NewKeys()
	address := f.mustJoin(keys, "early", false).Lease.Address.Addr().String() + "/32"
	self := f.Control.Hubs.Self()
	first := registry.Hub{Name: "first", Address: netip.MustParseAddr("10.207.0.9"), Added: time.Now().UTC()}
	first.PublicKey, first.Endpoint = protocol.NewKeys().Tunnel().PublicKey().String(), "198.51.100.7:51820"
	self.Name, self.Added = "self", first.Added.Add(time.Hour)
	_, err := store.Update(f.ctx, f.Store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.WithHub(first).WithHub(self), nil
	})
	require.NoError(t, err)
	allowed := func(publicKey string) (ranges []string) {
		_, err := f.Control.Peers.Sync(f.ctx)
		require.NoError(t, err)
		peers, _ := f.link.Peers()
		for _, peer := range peers {
			for _, r := range peer.AllowedIPs {
				if peer.PublicKey.String() == publicKey {
					ranges = append(ranges, r.String())
				}
			}
		}
		return ranges
	}
	assert.Equal(t, []string{"10.207.0.9/32", address}, allowed(first.PublicKey))
	f.link.edit(keys.Tunnel().PublicKey(), func(peer *wgtypes.Peer) { peer.LastHandshakeTime = time.Now() })
	assert.Equal(t, []string{"10.207.0.9/32"}, allowed(first.PublicKey), "a handshake shows that it knows this hub")
	f.link.edit(keys.Tunnel().PublicKey(), func(peer *wgtypes.Peer) { *peer = wgtypes.Peer{} })
	assert.Equal(t, []string{"10.207.0.9/32", address}, allowed(first.PublicKey))
	f.mustJoin(keys, "early", false)
	assert.Equal(t, []string{"10.207.0.9/32"}, allowed(first.PublicKey))
	assert.Equal(t, []string{address}, allowed(keys.Tunnel().PublicKey().String()))
}

func TestAHubThatHasNotWatchedAnotherDoesNotTakeItForDead(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{f.withFellow().Name, "self"} {
		_, err := f.remove(f.ctx, Removal{Name: name})
		require.ErrorContains(t, err, "is not known to be dead")
	}
	assert.Len(t, f.Store.Snapshot().Roster(), 2)
}
