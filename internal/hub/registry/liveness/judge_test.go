package liveness

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	round = 5 * time.Second
	usual = 5 * time.Minute
)

var (
	now     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	address = netip.MustParseAddr("10.0.0.2")

	dead = registry.Lease{
		NodeUID: "uid",
		Member:  registry.Member{Address: address, State: registry.NotReady, Ephemeral: true},
	}
	ready     = dead.With(func(l *registry.Lease) { l.State = registry.Ready })
	permanent = dead.With(func(l *registry.Lease) { l.Ephemeral = false })
	marked    = &kube.Node{UID: "uid", Addresses: []netip.Addr{address}, ScaledDown: true}
)

func notified(lease registry.Lease, kind protocol.NoticeKind) registry.Lease {
	lease.Notice = kind
	return lease
}

// verdictWithinAnHour says when and why a member counts as gone, or is "". step adds the round that ends at a time.
func verdictWithinAnHour(lease registry.Lease, node *kube.Node, reapAfter time.Duration,
	step func(State, time.Duration) State) string {
	var state State
	for at := round; at < time.Hour; at += round {
		state = step(state, at)
		if cause, _ := Judge(lease, node, state, reapAfter); cause != "" {
			return fmt.Sprint(cause, " after ", at)
		}
	}
	return ""
}

func TestEachKindOfSilenceEndsALeaseAtItsOwnTime(t *testing.T) {
	neverANode := permanent.With(func(l *registry.Lease) { l.NodeUID = "" })
	anothers := &kube.Node{UID: "other", ScaledDown: true}
	for name, c := range map[string]struct {
		lease       registry.Lease
		node        *kube.Node
		speaks, off bool
		want        string
	}{
		"silent and not Ready":     {lease: dead, want: "reaped after 5m0s"},
		"marked for deletion":      {lease: dead, node: marked, want: "reaped after 35s"},
		"another's Node is marked": {lease: dead, node: anothers, want: "reaped after 5m0s"},
		"marked, and heard":        {lease: dead, node: marked, speaks: true},
		"not Ready, and heard":     {lease: dead, speaks: true},
		"silent, and Ready":        {lease: ready, node: marked},
		"permanent":                {lease: permanent, node: marked},
		"reaping is off":           {lease: dead, node: marked, off: true},
		"never a Node":             {lease: neverANode, want: "expired after 5m0s"},
		"terminating":              {lease: notified(ready, protocol.Terminate), off: true, want: "notice after 35s"},
		"an unfinished down":       {lease: notified(permanent, protocol.Down)},
		"terminating, and heard":   {lease: notified(dead, protocol.Terminate), speaks: true, off: true},
		"stopping, which may end":  {lease: notified(dead, protocol.Stop), want: "reaped after 5m0s"},
	} {
		reapAfter := usual
		if c.off {
			reapAfter = 0
		}
		got := verdictWithinAnHour(c.lease, c.node, reapAfter, func(state State, at time.Duration) State {
			if c.speaks && at%(25*time.Second) == 0 {
				state = state.Observe(time.Time{}, int64(at))
			}
			return state.AfterRound(c.lease, round, FromInternet)
		})
		assert.Equal(t, c.want, got, name)
	}
}

func TestWhatCountsAsASignOfLife(t *testing.T) {
	seen := State{}.Observe(now, 100).AfterRound(dead, time.Second, FromInternet)
	assert.True(t, seen.Observe(now, 132).Heard, "more bytes")
	assert.False(t, seen.Observe(now.Add(time.Hour), 100).Heard, "the same bytes")
	assert.False(t, seen.Observe(time.Time{}, 0).Heard, "a peer that was made anew")
	assert.False(t, seen.Called(dead).Heard, "a request, but no tunnel")
	assert.True(t, seen.Called(registry.Lease{}).Heard, "a request before its Node")
	assert.True(t, seen.Called(notified(permanent, protocol.Down)).Heard, "a request while it drains")
}

func TestSilenceCountsOnlyWhileSomethingAsFarAwayGetsThrough(t *testing.T) {
	counts := func(worker, other string) bool {
		lease := registry.Lease{NodeUID: "uid", Source: netip.MustParseAddr(worker)}
		return State{}.AfterRound(lease, time.Minute, ReachabilityFrom(netip.MustParseAddr(other))).Silent > 0
	}
	assert.True(t, counts("198.51.100.1", "2001:db8::1"))
	assert.False(t, counts("198.51.100.1", "192.168.0.2"))
	assert.False(t, counts("198.51.100.1", "100.64.0.1"))
	assert.True(t, counts("10.0.0.9", "10.0.0.8"))
	assert.False(t, counts("10.0.0.9", "127.0.0.1"))
}

func TestTheCloudsAnswerComesBeforeSilence(t *testing.T) {
	const running, stopped, terminated = cloud.Running, cloud.Stopped, cloud.Terminated
	permanentAndReady := permanent.With(func(l *registry.Lease) { l.State = registry.Ready })
	for name, c := range map[string]struct {
		lease registry.Lease
		node  *kube.Node
		// The cloud says first for ten minutes, and then later.
		first, later cloud.InstanceState
		noUplink     bool
		want         string
	}{
		"terminated":                 {lease: dead, first: terminated, want: "terminated after 10s"},
		"and the uplink is in doubt": {lease: dead, first: terminated, noUplink: true, want: "terminated after 10s"},
		"and permanent and Ready": {
			lease: permanentAndReady, first: terminated, noUplink: true, want: "terminated after 10s",
		},
		"running":              {lease: dead, node: marked, first: running, later: running},
		"running, with notice": {lease: notified(dead, protocol.Terminate), first: running, later: running},
		"running after a down": {lease: notified(dead, protocol.Down), first: running, want: "notice after 35s"},
		"stopped":              {lease: dead, first: stopped, later: stopped},
		"never a Node":         {first: running, later: running},
		"no answer":            {lease: dead, want: "reaped after 5m0s"},
		"no more answers":      {lease: dead, first: stopped, want: "reaped after 15m0s"},
	} {
		reach := FromInternet
		if c.noUplink {
			reach = Unreached
		}
		got := verdictWithinAnHour(c.lease, c.node, usual, func(state State, at time.Duration) State {
			answer := c.first
			if at > 10*time.Minute {
				answer = c.later
			}
			return state.AfterRound(c.lease, round, reach).WithInstance(c.lease, answer)
		})
		assert.Equal(t, c.want, got, name)
	}

	heard := State{Heard: true, QuietRounds: 9}.AfterRound(dead, round, FromInternet).WithInstance(dead, terminated)
	cause, _ := Judge(dead, nil, heard, usual)
	assert.Empty(t, cause, "a machine that answers is not the instance that it has named")
}
