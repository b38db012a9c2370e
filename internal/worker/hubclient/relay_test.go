package hubclient

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

var (
	hubA = netip.MustParseAddr("10.207.0.1")
	hubB = netip.MustParseAddr("10.207.0.9")
	hubC = netip.MustParseAddr("10.207.0.5")
)

// rosterOf gives each hub the endpoint "ADDRESS:1".
func rosterOf(addresses ...netip.Addr) protocol.Roster {
	var roster protocol.Roster
	for _, address := range addresses {
		roster = append(roster, protocol.Hub{Name: address.String(), Address: address, Endpoint: endpointFor(address)})
	}
	return roster
}

func endpointFor(hub netip.Addr) string { return hub.String() + ":1" }

// settled ranks three hubs that have all answered for a while.
func settled() *Ranking {
	r := &Ranking{}
	r.SetRoster(rosterOf(hubA, hubB, hubC), netip.Addr{})
	pass(r, time.Minute, hubA, hubB, hubC)
	return r
}

// pass lets these hubs answer each echo. It returns the relays in turn, and how many echoes each hub got.
func pass(r *Ranking, length time.Duration, answering ...netip.Addr) ([]netip.Addr, map[netip.Addr]int) {
	relays := []netip.Addr{r.Relay()}
	echoes := map[netip.Addr]int{}
	for range length / TickEvery {
		for _, hub := range r.Tick().Echo {
			echoes[hub]++
			if slices.Contains(answering, hub) {
				r.Heard(hub)
			}
		}
		relays = slices.Compact(append(relays, r.Relay()))
	}
	return relays, echoes
}

func relaysDuring(r *Ranking, length time.Duration, answering ...netip.Addr) []netip.Addr {
	relays, _ := pass(r, length, answering...)
	return relays
}

func TestTheRelayGetsAnEchoEachSecondAndTheOthersFewer(t *testing.T) {
	relays, echoes := pass(settled(), time.Minute, hubA, hubB, hubC)
	assert.Equal(t, []netip.Addr{hubA}, relays)
	assert.Equal(t, map[netip.Addr]int{hubA: 60, hubB: 12, hubC: 12}, echoes)
}

func TestALostRelayGivesWayToTheFirstHubThatLives(t *testing.T) {
	for phase := range time.Duration(spareEvery) {
		r := settled()
		pass(r, phase*TickEvery, hubA, hubB, hubC)
		assert.Equal(t, []netip.Addr{hubA, hubB}, relaysDuring(r, 4*time.Second, hubB, hubC))

		r = settled()
		pass(r, phase*TickEvery, hubA, hubB, hubC)
		assert.Equal(t, []netip.Addr{hubA, hubC}, relaysDuring(r, 4*time.Second, hubC), "the second has gone with it")
	}
}

func TestTheRelayStaysThroughAFewLostEchoesAndThroughTheWorkersOwnOutage(t *testing.T) {
	r := settled()
	assert.Equal(t, []netip.Addr{hubA}, relaysDuring(r, 2*time.Second, hubB, hubC))
	assert.Equal(t, []netip.Addr{hubA}, relaysDuring(r, 10*time.Second, hubA, hubB, hubC))
	assert.Equal(t, []netip.Addr{hubA}, relaysDuring(r, time.Minute))
}

func TestAnEarlierHubTakesOverOnlyOnceItIsSteadyAndNotStale(t *testing.T) {
	r := settled()
	pass(r, 10*time.Second, hubB, hubC)
	for range 10 {
		assert.Equal(t, []netip.Addr{hubB}, relaysDuring(r, 4*time.Second, hubA, hubB, hubC))
		assert.Equal(t, []netip.Addr{hubB}, relaysDuring(r, 3*time.Second, hubB, hubC))
	}
	r.SetStale([]netip.Addr{hubA})
	assert.Equal(t, []netip.Addr{hubB}, relaysDuring(r, time.Minute, hubA, hubB, hubC))
	r.SetStale(nil)
	assert.Equal(t, []netip.Addr{hubB, hubA}, relaysDuring(r, time.Second, hubA, hubB, hubC))
}

func TestAStaleHubRelaysOnlyIfNoOtherCan(t *testing.T) {
	r := settled()
	r.SetStale([]netip.Addr{hubA, hubB})
	assert.Equal(t, []netip.Addr{hubA, hubC}, relaysDuring(r, time.Second, hubA, hubB, hubC))
	r.SetStale([]netip.Addr{hubA, hubB, hubC})
	assert.Equal(t, []netip.Addr{hubC}, relaysDuring(r, time.Minute, hubA, hubB, hubC),
		"without a quorum, all stays as it is")
	assert.Equal(t, []netip.Addr{hubC, hubA}, relaysDuring(r, time.Minute, hubA, hubB))
}

func TestANewLeaseOrARestartKeepsTheRelay(t *testing.T) {
	r := settled()
	pass(r, 10*time.Second, hubB, hubC)
	r.SetRoster(rosterOf(hubA, hubB, hubC), hubA)
	assert.Equal(t, []netip.Addr{hubB}, relaysDuring(r, time.Minute, hubB, hubC))
	r.SetRoster(rosterOf(hubA, hubC), netip.Addr{})
	assert.Equal(t, hubC, r.Relay(), "the relay has left, and the first is silent")

	restarted := &Ranking{}
	restarted.SetRoster(rosterOf(hubA, hubB, hubC), hubB)
	assert.Equal(t, []netip.Addr{hubB}, relaysDuring(restarted, time.Minute, hubB, hubC))
	restarted.SetRoster(rosterOf(hubC), netip.Addr{})
	assert.Equal(t, hubC, restarted.Relay(), "a single hub is the relay")
}

func TestOnlyAHubThatHasNeverAnsweredIsRedialledAndOnlyOnce(t *testing.T) {
	r := &Ranking{}
	r.SetRoster(rosterOf(hubA, hubB), netip.Addr{})
	r.Tick()
	r.Heard(hubA)

	var redialled []netip.Addr
	for range time.Minute / TickEvery {
		redialled = append(redialled, r.Tick().Redial...)
	}
	assert.Equal(t, []netip.Addr{hubB}, redialled)
}
