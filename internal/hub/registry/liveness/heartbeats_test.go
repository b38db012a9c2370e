package liveness

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

var (
	self   = netip.MustParseAddr("10.0.0.100")
	second = netip.MustParseAddr("10.0.0.101")
	third  = netip.MustParseAddr("10.0.0.102")
)

func TestAMemberIsSilentOnlyIfNoHubHearsIt(t *testing.T) {
	roster := []registry.Hub{{Address: self}, {Address: second}}
	var others Heartbeats
	var state State
	version := 0
	watch := func(span time.Duration, inTouch, hears bool) {
		for range span / round {
			if inTouch {
				version++
			}
			heartbeat := Heartbeat{Version: fmt.Sprint(version), Unheard: map[netip.Addr]bool{address: !hears}}
			others = others.AfterRound(Heartbeats{second: heartbeat}, roster, self, round)
			state = state.WithOtherHubs(dead, others, round).AfterRound(dead, round, FromInternet)
		}
	}
	watch(time.Hour, true, true)
	assert.Zero(t, state.Silent)
	assert.True(t, state.UnheardHere(), "a hub passes on only what it hears itself")
	watch(time.Minute, true, false)
	assert.Equal(t, time.Minute, state.Silent)
	assert.Empty(t, others.OutOfTouch())

	watch(time.Minute, true, true)
	watch(time.Hour, false, true)
	assert.Equal(t, []netip.Addr{second}, others.OutOfTouch())
	assert.Zero(t, state.Silent, "the hub that is out of touch may hear it yet")
	state.Heard = true
	watch(time.Minute+round, false, true)
	assert.Equal(t, time.Minute, state.Silent, "it has been heard since, so it does not depend on that hub")
}

func TestAMemberLostWithAHubIsNotSilentUntilTheReaperItselfHasHeardIt(t *testing.T) {
	state := New(dead)
	var age time.Duration
	watch := func(rounds int, thirdHears bool) {
		for range rounds {
			age += round
			others := Heartbeats{second: {age: age}, third: {Unheard: map[netip.Addr]bool{address: !thirdHears}}}
			state = state.WithOtherHubs(dead, others, round).AfterRound(dead, round, FromInternet)
		}
	}
	watch(20, false)
	watch(2, true) // The third hub has restarted.
	watch(20, false)
	assert.Zero(t, state.Silent)

	state = state.Observe(time.Time{}, 1)
	watch(3, false)
	assert.Equal(t, 2*round, state.Silent)
}
