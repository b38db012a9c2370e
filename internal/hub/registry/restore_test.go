package registry

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func nodeAt(name, address string) *kube.Node {
	return &kube.Node{Name: name, Addresses: []netip.Addr{netip.MustParseAddr(address)}, Created: now}
}

func leaseOf(r Records, name string) Lease {
	l, _ := r.ByName(name)
	return l
}

func TestANodesAddressGoesOnlyToItsOwnName(t *testing.T) {
	beside := with(pool, func(p *Pool) { p.Nodes = []*kube.Node{nodeAt("a", "10.0.0.2"), nodeAt("b", "10.0.0.5")} })
	assert.Equal(t, "10.0.0.3", Records{}.nextAddress(beside, "new").String())
	assert.Equal(t, "10.0.0.5", Records{}.nextAddress(beside, "b").String())

	r := admitted(t, inviting(Invite{}), invited("b")) // The backup has it at the address that a has since got.
	moved, err := r.Readdress("key-b", beside)
	require.NoError(t, err)
	assert.Equal(t, "10.0.0.5", leaseOf(moved, "b").Address.String())
	assert.Equal(t, "10.0.0.2", moved.nextAddress(beside, "a").String())

	beside.Nodes[1] = nodeAt("b", "10.0.0.2")
	assert.False(t, beside.Displaced(leaseOf(r, "b")), "a Node that claims a neighbour's address moves nobody")
}

func TestABackupThatIsNewerThanTheMachinesRecordsAddsToThem(t *testing.T) {
	older, newer := Records{}, admitted(t, inviting(Invite{}), proven("a"), proven("b"))
	newer = newer.StartRemoval("key-b", ByOperator, "", true).FinishRemoval("key-b", now, now)
	wrong, _ := older.Restore(now, nil, now.Add(2*time.Hour))
	right, _ := newer.Restore(now.Add(time.Hour), &Known{Records: wrong}, now.Add(3*time.Hour))
	assert.Equal(t, Joining, leaseOf(right, "a").State)
	assert.True(t, right.Bans.Has("b"))
	assert.Equal(t, []protocol.Role{role}, right.AllowedRoles())
	assert.Equal(t, Gap{now, now.Add(3 * time.Hour)}, right.Gap)
}

func TestAnotherHubsBansAreKeptAndItsWorkersNamed(t *testing.T) {
	backup, other := admitted(t, inviting(Invite{}), proven("a")), admitted(t, inviting(Invite{}), proven("z"))
	restored, notes := backup.Restore(now, &Known{other.ban("a", "a"), true}, now)
	assert.Equal(t, Leaving, leaseOf(restored, "a").State)
	assert.Contains(t, notes[0], "cannot return, since they trust the keys that were replaced: z.")
}

func TestOnlyANodeFromTheGapOfARecentRestoreIsAnOrphan(t *testing.T) {
	node, later := nodeAt("a", "10.0.0.2"), now.Add(time.Hour)
	restored := func(from, until time.Time) Records { return Records{Gap: Gap{from, until}} }
	assert.True(t, restored(now.Add(time.Millisecond), later).Orphaned(node, later))
	assert.False(t, Records{}.Orphaned(node, later), "there was no restore")
	assert.False(t, restored(now.Add(time.Minute), later).Orphaned(node, later), "it is older than the backup")
	assert.False(t, restored(now.Add(-time.Hour), now.Add(-time.Minute)).Orphaned(node, later), "it came afterwards")
	assert.False(t, restored(now, later).Orphaned(node, later.AddDate(0, 0, 30)), "that was long ago")
	assert.False(t, restored(now, later).ban("a", "key").Orphaned(node, later), "it was removed")
}
