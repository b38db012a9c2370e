package hubclient

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestAChangeOfHubEndsNoDirectPath(t *testing.T) {
	withoutOffer := protocol.Worker{Address: netip.MustParseAddr("10.207.1.1"), PublicKey: "k"}
	other := withoutOffer
	other.Ability = protocol.Able
	cursor := protocol.Cursor{Epoch: "e", Revision: 1}
	whole := func(workers ...protocol.Worker) protocol.PeersReply {
		return protocol.PeersReply{Cursor: cursor, Whole: true, Workers: workers}
	}

	var list workerList
	list.merge(whole(other), true)
	list.merge(whole(withoutOffer), false)
	assert.Equal(t, other, list.workers[other.Address], "the new hub has yet to learn its offer")

	assert.False(t, list.merge(whole(), true))
	assert.Len(t, list.workers, 1, "a stale hub may not know it")
	assert.Equal(t, cursor, list.cursor)

	list.merge(protocol.PeersReply{Cursor: cursor}, false)
	assert.Zero(t, list.cursor, "that hub has caught up")
	list.merge(whole(), false)
	assert.Empty(t, list.workers)
}

func TestAReplyThatIsNotWholeChangesOnlyWhatItNames(t *testing.T) {
	first := protocol.Worker{Name: "first", Address: netip.MustParseAddr("10.207.1.1")}
	second := protocol.Worker{Name: "second", Address: netip.MustParseAddr("10.207.1.2")}

	var list workerList
	assert.True(t, list.merge(protocol.PeersReply{Whole: true, Workers: []protocol.Worker{first}}, false))
	assert.False(t, list.merge(protocol.PeersReply{}, false))
	assert.True(t, list.merge(protocol.PeersReply{Workers: []protocol.Worker{second}}, false))
	assert.True(t, list.merge(protocol.PeersReply{Gone: []netip.Addr{first.Address}}, false))
	assert.Equal(t, map[netip.Addr]protocol.Worker{second.Address: second}, list.workers)
}

func TestALeaseThatAnOlderWgjoinSavedWithoutItsRosterIsOutdated(t *testing.T) {
	saved := &protocol.Lease{Peers: []protocol.Peer{{Endpoint: "a"}, {Endpoint: "b"}}}
	whole := &protocol.Lease{Peers: saved.Peers, Roster: rosterOf(hubA, hubB)}
	assert.False(t, whole.IsCurrent(leaseVersion(saved)))
	assert.True(t, whole.IsCurrent(leaseVersion(whole)))
}
