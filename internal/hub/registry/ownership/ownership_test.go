package ownership

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestWhichNodeIsALeasesOwn(t *testing.T) {
	fresh := hubfake.Lease("a", 2)
	fresh.ProviderID = "aws:///z/i"
	first := &kube.Node{UID: "first", Addresses: []netip.Addr{fresh.Address}, Ready: true}
	joined := Seen(fresh, first, false, now)
	again := &kube.Node{UID: "second", ProviderID: "aws:///z/i", Ready: true}

	check := func(name string, lease registry.Lease, want string) {
		assert.Equal(t, want, fmt.Sprintf("%s %s", lease.State, lease.NodeUID), name)
	}
	check("no Node yet", Seen(fresh, nil, true, now), "joining ")
	check("by its address", joined, "ready first")
	check("by its provider ID", Seen(fresh, again, false, now), "ready second")
	check("another Node of its name", Seen(fresh, &kube.Node{UID: "x", Ready: true}, true, now), "joining ")
	check("deleted", Seen(joined, nil, true, now), "not-ready first")
	check("made again while it lives", Seen(joined, again, true, now), "ready second")
	check("made again while silent", Seen(joined, again, false, now), "not-ready first")
}

func TestACopyOfADiskCannotLeaveForItsOriginal(t *testing.T) {
	lease := registry.Lease{Member: registry.Member{State: registry.Ready}, BootID: "original"}
	assert.NoError(t, CheckLeaver(lease, "original"))
	assert.ErrorIs(t, CheckLeaver(lease, "copy"), protocol.ErrRunsElsewhere)
	lease.State = registry.NotReady
	assert.NoError(t, CheckLeaver(lease, "after a reboot"))
}

func TestAnInvitedNodeCannotSpeakForAnothersInstance(t *testing.T) {
	const id = "/i-0123456789abcdef0"
	proved := registry.Lease{Key: "a", Member: registry.Member{Role: "role", ProviderID: "aws:///us-east-2a" + id}}
	invited := registry.Lease{Key: "b", Member: registry.Member{ProviderID: "aws:///us-east-2b" + id}}
	leases := registry.Leases{}.With(invited.Key, invited)
	assert.True(t, SpeaksForInstance(leases, invited))
	leases = leases.With(proved.Key, proved)
	assert.False(t, SpeaksForInstance(leases, invited))
	assert.True(t, SpeaksForInstance(leases, proved))
}

func TestOnlyANodeFromTheWindowOfARecentRestoreIsAnOrphan(t *testing.T) {
	node := &kube.Node{Name: "a", Created: now}
	later := now.Add(time.Hour)
	orphaned := func(from, until, at time.Time) bool {
		return Orphaned(registry.Bans{}, registry.RestoreWindow{From: from, Until: until}, node, at)
	}
	assert.True(t, orphaned(now.Add(time.Millisecond), later, later))
	assert.False(t, orphaned(time.Time{}, time.Time{}, later), "there was no restore")
	assert.False(t, orphaned(now.Add(time.Minute), later, later), "it is older than the backup")
	assert.False(t, orphaned(now.Add(-time.Hour), now.Add(-time.Minute), later), "it came afterwards")
	assert.False(t, orphaned(now, later, later.AddDate(0, 0, 30)), "that was long ago")

	bans := registry.Ban(registry.Bans{}, "a", "key")
	assert.False(t, Orphaned(bans, registry.RestoreWindow{From: now, Until: later}, node, later), "it was removed")
}
