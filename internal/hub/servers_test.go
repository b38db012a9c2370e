package hub

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// addSecondHub opens the hub anew as one of two, and returns the other.
func (f *fixture) addSecondHub() registry.Hub {
	self := f.hubs.Self()
	self.Name = "self"
	other := hubfake.Hub("other", 2, "198.51.100.7:51820")
	other.Added = time.Now()
	_, err := store.Update(f.t.Context(), f.store, store.Durable, func(r registry.Records) (registry.Records, error) {
		return r.WithHub(self).WithHub(other), nil
	})
	require.NoError(f.t, err)
	f.restart()
	return other
}

// announceNewKey returns once the link has the peer for a hub's new key, which takes a repair.
func (f *fixture) announceNewKey(hub registry.Hub) wgtypes.Key {
	key := hubfake.WireGuardKey("new")
	hub.PublicKey = key.String()
	repaired := f.keeper.Repaired()
	moved := peerhub.Announcement{Address: hub.Address, Profile: hub.Profile}
	_, err := f.routes.Servers.Announce(f.t.Context(), f.caller(f.cfg.Keys), moved)
	require.NoError(f.t, err)
	<-repaired
	return key
}

func TestOnlyTheHubsOwnKeyMayMoveOrRemoveAHub(t *testing.T) {
	f := newFixture(t)
	other := f.addSecondHub()
	stranger := f.caller(protocol.NewKeys())
	moved := peerhub.Announcement{Address: other.Address, Profile: hubfake.Hub("stranger", 2, other.Endpoint).Profile}
	_, err := f.routes.Servers.Announce(t.Context(), stranger, moved)
	require.ErrorContains(t, err, "only a hub of this cluster")
	_, err = f.routes.Servers.Leave(t.Context(), stranger, other.Address)
	require.ErrorContains(t, err, "only a hub of this cluster")
	assert.Equal(t, other.Profile, f.hubs.Roster()[1].Profile)
	assert.Equal(t, []wgtypes.Key{hubfake.WireGuardKey("other")}, f.peers.Keys())

	key := f.announceNewKey(other)
	assert.Equal(t, []wgtypes.Key{key}, f.peers.Keys(), "the link follows before the records do")
}

func TestAnInviteNamesEveryHub(t *testing.T) {
	f := newFixture(t)
	f.addSecondHub()
	invitation, err := f.admin.Invite(t.Context(), admin.InviteTerms{})
	require.NoError(t, err)
	var line strings.Builder
	invitation.WriteText(&line)
	assert.Contains(t, line.String(), "wgjoin up --hub vps.test:51820 --hub 198.51.100.7:51820 --hub-fingerprint")
}

func TestAHubThatHasNotWatchedAnotherDoesNotTakeItForDead(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{f.addSecondHub().Name, "self"} {
		_, err := f.admin.Remove(t.Context(), admin.Removal{Name: name})
		require.ErrorContains(t, err, "is not known to be dead")
	}
	assert.Len(t, f.store.Snapshot().Roster(), 2)
}

func TestAHubWhoseFirewallFailsServesItsMembersAndEnrolsNobodyNew(t *testing.T) {
	f := newFixture(t)
	member := protocol.NewKeys()
	f.must(f.joinByInvite(member, "member"))
	other := f.addSecondHub()
	f.network.firewallErr.Store(new(error(unix.EINVAL)))
	f.announceNewKey(other) // That brings the next repair forward.

	_, err := f.joinByInvite(protocol.NewKeys(), "new")
	assert.True(t, fault.Has(err, protocol.Unavailable))
	listed, err := f.admin.Nodes(t.Context(), admin.Listing{Name: "new"})
	require.NoError(t, err)
	require.Len(t, listed, 1)
	assert.Contains(t, listed[0].Error, "cannot write its firewall")
	assert.True(t, listed[0].Failing)
	_, err = f.admin.Firewall(t.Context(), struct{}{})
	require.ErrorContains(t, err, "cannot write its firewall", "status and doctor are told")
	f.must(f.joinByInvite(member, "member"))
}
