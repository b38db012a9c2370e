package hubclient

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var neighbour = protocol.Worker{Name: "neighbour", Address: netip.MustParseAddr("10.207.1.2"), PublicKey: "k"}

func TestASingleHubGetsNoEchoesAndOneRequestAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		seen := c.after(time.Minute)
		assert.Zero(t, seen.echoes)
		assert.Zero(t, seen.linkReads)
		assert.Len(t, seen.polls, 5, "the first, and then one every 20 s")
		assert.Equal(t, protocol.Able, seen.polls[0].Offer.Ability)
		assert.Equal(t, hubA, c.client.Relay())
	})
}

func TestNewsOfWorkersArrivesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.change(func() { c.workers = []protocol.Worker{neighbour} })
		list := c.after(0).list
		assert.Equal(t, map[netip.Addr]protocol.Worker{neighbour.Address: neighbour}, list.ByAddress)
		assert.True(t, list.Changed)
		assert.Equal(t, time.Now().Add(protocol.PeersLife), list.Expires)
		assert.False(t, c.after(protocol.PeersWait).list.Changed)
	})
}

func TestAListThatIsNotInForceIsNotConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.change(func() { c.applyErr = errors.New("the link cannot be changed") })
		polls := c.after(time.Second).polls
		assert.Zero(t, polls[len(polls)-1].Since)
	})
}

func TestAnOutdatedLeaseIsRenewedAtTheHubThatRefusedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA, hubB, hubC)
		c.follow()
		c.change(func() { c.stale[hubA] = true })
		require.Equal(t, hubB, c.after(0).polledAt)
		c.change(func() { clear(c.stale) })

		c.change(func() { c.mtu = 1380 })
		assert.Equal(t, []string{"the lease has changed"}, c.after(0).outdated)
		assert.Equal(t, 1380, c.enrol().Link.MTU)

		seen := c.after(0)
		assert.Equal(t, hubB, seen.enrolledAt)
		assert.Equal(t, 1380, seen.polls[len(seen.polls)-1].LeaseVersion.MTU, "the poll goes on with no wait")
		assert.Len(t, c.after(time.Minute).outdated, 1)
	})
}

func TestAnotherAttemptIsAskedForEvery15SecondsUntilTheLeaseIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.change(func() { c.mtu = 1380 })
		assert.Len(t, c.after(44*time.Second).outdated, 3)
	})
}

func TestALeaseThatAnAttemptHasRenewedByItselfCausesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.mu.Lock()
		c.mtu = 1380 // The poll that waits is not woken.
		c.mu.Unlock()
		c.enrol()
		assert.Empty(t, c.after(time.Minute).outdated)
	})
}

func TestWithoutICMPAWorkerStillHearsOfItsLeaseAndLeavesAStaleHub(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA, hubB)
		c.noICMP = true
		c.follow()

		c.change(func() { c.stale[hubA] = true })
		seen := c.after(time.Minute)
		assert.Equal(t, hubB, seen.polledAt)
		require.Len(t, seen.warnings, 1)
		assert.Contains(t, seen.warnings[0], "the hubs cannot be probed")

		c.change(func() { c.mtu = 1380 })
		assert.Len(t, c.after(0).outdated, 1)
	})
}

func TestTheRelayAndThePollLeaveADeadHubWithinFourSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA, hubB, hubC)
		c.workers = []protocol.Worker{neighbour}
		c.follow()
		c.after(time.Minute)

		c.change(func() { c.dead[hubA] = true })
		seen := c.after(4 * time.Second)
		assert.Equal(t, hubB, c.client.Relay())
		assert.Equal(t, []string{"relay through the hub 10.207.0.9, since 10.207.0.1 does not answer"}, seen.moves)
		assert.Equal(t, hubB, seen.polledAt)
		assert.Contains(t, seen.list.ByAddress, neighbour.Address)
	})
}

func TestTheRelayLeavesAStaleHubButStaysIfAllAreStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA, hubB, hubC)
		c.workers = []protocol.Worker{neighbour}
		c.follow()

		c.change(func() { c.stale = map[netip.Addr]bool{hubA: true, hubB: true, hubC: true} })
		seen := c.after(5 * time.Minute)
		assert.Empty(t, seen.moves)
		assert.Contains(t, seen.list.ByAddress, neighbour.Address, "no stale hub's list is taken")

		c.change(func() { c.stale = map[netip.Addr]bool{hubA: true} })
		seen = c.after(lastPause + time.Second)
		assert.Equal(t, hubB, c.client.Relay())
		assert.NotEqual(t, hubA, seen.polledAt)
	})
}

func TestEchoesBeginWithASecondHubAndEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.change(func() { c.addHub(hubB) })
		c.enrol()
		assert.Positive(t, c.after(time.Second).echoes)

		c.change(func() { c.roster = c.roster[:1] })
		c.enrol()
		sent := c.after(time.Second).echoes
		assert.Equal(t, sent, c.after(time.Minute).echoes)
	})
}

func TestARefusalDecidesWhetherTheListHolds(t *testing.T) {
	for code, holds := range map[fault.Code]bool{
		protocol.Removed:       false,
		protocol.UnknownKey:    false,
		protocol.Unavailable:   false,
		protocol.WrongProtocol: true,
		protocol.NoQuorum:      true,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, hubA)
			c.follow()

			c.change(func() { c.refusal = &fault.Error{Code: code, What: "refused"} })
			assert.Equal(t, holds, c.after(0).list.ByAddress != nil, code)
			isConfirmed := c.after(time.Hour).list.Expires.After(time.Now())
			assert.Equal(t, code == protocol.NoQuorum, isConfirmed, code)
		})
	}
}

func TestThePollIsBackWithinThreeSecondsOfItsHubAndStartsAfreshAfterALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, hubA)
		c.follow()

		c.change(func() { c.dead[hubA] = true })
		before := len(c.after(protocol.PeersLife + time.Minute).polls)
		c.change(func() { clear(c.dead) })
		seen := c.after(3 * time.Second)
		require.Greater(t, len(seen.polls), before)
		assert.Zero(t, seen.polls[before].Since)
		assert.True(t, seen.list.Expires.After(time.Now()))
	})
}

func TestAHubThatRefusesTheProtocolIsToldOfOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, netip.MustParseAddr("10.207.0.1"))
		c.follow()
		c.change(func() { c.refusal = protocol.CheckCaller(0) })

		warnings := c.after(time.Minute).warnings
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0], "too old for the hub")
	})
}
