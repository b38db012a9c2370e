package direct

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func threeHubs() (roster []protocol.Hub) {
	for i, name := range []string{"a", "b", "c"} {
		roster = append(roster, protocol.Hub{Endpoint: name, Address: netip.AddrFrom4([4]byte{10, 207, 0, byte(i)})})
	}
	return roster
}

func TestTheListIsAskedOfAHubThatAnswersAndIsNotBehind(t *testing.T) {
	roster, now := threeHubs(), time.Now()
	var hubs tour
	assert.False(t, hubs.answered(roster[0], []netip.Addr{roster[1].Address}))
	assert.False(t, hubs.leave(roster[0].Address, roster, func(netip.Addr) bool { return true }, now), "none answers")
	assert.True(t, hubs.leave(roster[0].Address, roster, func(netip.Addr) bool { return false }, now))
	assert.Equal(t, "c", hubs.first)
}

func TestWhileAllHubsAreBehindTheyAreAskedEverMoreRarely(t *testing.T) {
	roster, start, moves := threeHubs(), time.Now(), 0
	var hubs tour
	at := roster[0]
	for now := start; now.Sub(start) < 10*time.Minute; now = now.Add(silenceEvery) {
		assert.True(t, hubs.answered(at, []netip.Addr{at.Address}))
		if hubs.leave(at.Address, roster, func(netip.Addr) bool { return false }, now) {
			at, moves = roster[hubs.first[0]-'a'], moves+1
		}
	}
	assert.Len(t, hubs.behind, 3)
	assert.InDelta(t, 18, moves, 6)
	assert.False(t, hubs.answered(at, nil))
	assert.Empty(t, hubs.behind)
}

func TestAChangeOfHubEndsNoDirectPath(t *testing.T) {
	other := protocol.Worker{Address: netip.MustParseAddr("10.207.1.1"), PublicKey: "k"}
	unheardOf, cursor := other, protocol.Cursor{Epoch: "e", Revision: 1}
	other.Ability = protocol.Able
	var l list
	take := func(whole, behind bool, workers ...protocol.Worker) {
		reply := protocol.PeersReply{Cursor: cursor, Whole: whole, Workers: workers}
		l.update(l.temper(reply, behind), netip.Addr{}, time.Now())
	}
	take(true, true, other)
	take(true, false, unheardOf)
	assert.Equal(t, other, l.paths[other.Address].Worker, "the new hub has yet to learn its offer")
	take(true, true)
	assert.Len(t, l.paths, 1, "a hub that is behind may not know it")
	assert.Equal(t, cursor, l.cursor)
	take(false, false)
	assert.Zero(t, l.cursor, "that hub has caught up")
	take(true, false)
	assert.Empty(t, l.paths)
}

func TestALeaseThatAnOlderWgjoinSavedWithoutItsRosterIsOutdated(t *testing.T) {
	saved := &protocol.Lease{Peers: []protocol.Peer{{Endpoint: "a"}, {Endpoint: "b"}}}
	whole := &protocol.Lease{Peers: saved.Peers, Roster: threeHubs()[:2]}
	assert.False(t, whole.IsCurrent(termsOf(saved)))
	assert.True(t, whole.IsCurrent(termsOf(whole)))
}
