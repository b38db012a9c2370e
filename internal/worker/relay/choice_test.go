package relay

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var a, b, c = netip.MustParseAddr("10.207.0.1"), netip.MustParseAddr("10.207.0.9"), netip.MustParseAddr("10.207.0.5")

// settled is a choice among three hubs that have all answered for a while.
func settled() *choice {
	ch := &choice{}
	ch.follow([]netip.Addr{a, b, c}, netip.Addr{})
	ch.pass(time.Minute, a, b, c)
	return ch
}

// pass lets these hubs answer each echo. It returns the relays in turn, and how many echoes each hub got.
func (ch *choice) pass(length time.Duration, answering ...netip.Addr) (relays []netip.Addr, echoes map[netip.Addr]int) {
	relays, echoes = []netip.Addr{ch.relay}, map[netip.Addr]int{}
	for range length / tickEvery {
		for _, hub := range ch.tick() {
			echoes[hub]++
			if slices.Contains(answering, hub) {
				ch.heard(hub)
			}
		}
		relays = slices.Compact(append(relays, ch.relay))
	}
	return relays, echoes
}

func (ch *choice) relays(length time.Duration, answering ...netip.Addr) []netip.Addr {
	relays, _ := ch.pass(length, answering...)
	return relays
}

func TestTheRelayGetsAnEchoEachSecondAndTheOthersFewer(t *testing.T) {
	relays, echoes := settled().pass(time.Minute, a, b, c)
	assert.Equal(t, []netip.Addr{a}, relays)
	assert.Equal(t, map[netip.Addr]int{a: 60, b: 12, c: 12}, echoes)
}

func TestALostRelayGivesWayToTheFirstHubThatLives(t *testing.T) {
	for phase := range time.Duration(spareEvery) {
		one, two := settled(), settled()
		one.pass(phase*tickEvery, a, b, c)
		two.pass(phase*tickEvery, a, b, c)
		assert.Equal(t, []netip.Addr{a, b}, one.relays(4*time.Second, b, c))
		assert.Equal(t, []netip.Addr{a, c}, two.relays(4*time.Second, c), "the second has gone with it")
	}
}

func TestTheRelayStaysThroughAFewLostEchoesAndThroughOurOwnOutage(t *testing.T) {
	ch := settled()
	assert.Equal(t, []netip.Addr{a}, ch.relays(2*time.Second, b, c))
	assert.Equal(t, []netip.Addr{a}, ch.relays(10*time.Second, a, b, c))
	assert.Equal(t, []netip.Addr{a}, ch.relays(time.Minute))
}

func TestAnEarlierHubTakesOverOnlyOnceItIsSteadyAndNotBehind(t *testing.T) {
	ch := settled()
	ch.pass(10*time.Second, b, c)
	for range 10 {
		assert.Equal(t, []netip.Addr{b}, ch.relays(4*time.Second, a, b, c))
		assert.Equal(t, []netip.Addr{b}, ch.relays(3*time.Second, b, c))
	}
	ch.behind = []netip.Addr{a}
	assert.Equal(t, []netip.Addr{b}, ch.relays(time.Minute, a, b, c))
	ch.behind = nil
	assert.Equal(t, []netip.Addr{b, a}, ch.relays(time.Second, a, b, c))
}

func TestAHubThatIsBehindRelaysOnlyIfNoOtherCan(t *testing.T) {
	ch := settled()
	ch.behind = []netip.Addr{a, b}
	assert.Equal(t, []netip.Addr{a, c}, ch.relays(time.Second, a, b, c))
	ch.behind = []netip.Addr{a, b, c}
	assert.Equal(t, []netip.Addr{c}, ch.relays(time.Minute, a, b, c), "without a quorum, all stays as it is")
	assert.Equal(t, []netip.Addr{c, a}, ch.relays(time.Minute, a, b))
}

func TestANewLeaseOrARestartKeepsTheRelay(t *testing.T) {
	ch := settled()
	ch.pass(10*time.Second, b, c)
	ch.follow([]netip.Addr{a, b, c}, a)
	assert.Equal(t, []netip.Addr{b}, ch.relays(time.Minute, b, c))
	ch.follow([]netip.Addr{a, c}, netip.Addr{})
	assert.Equal(t, c, ch.relay, "the relay has left, and the first is silent")

	restarted := &choice{}
	restarted.follow([]netip.Addr{a, b, c}, b)
	assert.Equal(t, []netip.Addr{b}, restarted.relays(time.Minute, b, c))
	restarted.follow(nil, b)
	assert.Zero(t, restarted.relay, "one hub needs no choice")
}
