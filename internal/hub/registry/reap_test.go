package registry

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

var address = netip.MustParseAddr("10.0.0.2")

func TestEachKindOfSilenceEndsALeaseAtItsOwnTime(t *testing.T) {
	const never, round, usual = time.Duration(0), 5 * time.Second, 5 * time.Minute
	dead := Lease{NodeUID: "uid", Member: Member{Address: address, State: NotReady, Ephemeral: true}}
	ready := with(dead, func(l *Lease) { l.State = Ready })
	permanent := with(dead, func(l *Lease) { l.Ephemeral = false })
	notified := func(l Lease, kind protocol.NoticeKind) Lease { return with(l, func(l *Lease) { l.Notice = kind }) }
	marked := &kube.Node{UID: "uid", Addresses: []netip.Addr{address}, ScaledDown: true}
	for name, c := range map[string]struct {
		lease            Lease
		node             *kube.Node
		speaks           bool
		reapAfter, after time.Duration
		cause            Cause
	}{
		"silent and not Ready":     {dead, nil, false, usual, usual, Reaped},
		"marked for deletion":      {dead, marked, false, usual, 35 * time.Second, Reaped},
		"another's Node is marked": {dead, &kube.Node{UID: "other", ScaledDown: true}, false, usual, usual, Reaped},
		"marked, and heard":        {dead, marked, true, usual, never, ""},
		"not Ready, and heard":     {dead, nil, true, usual, never, ""},
		"silent, and Ready":        {ready, marked, false, usual, never, ""},
		"permanent":                {permanent, marked, false, usual, never, ""},
		"reaping is off":           {dead, marked, false, 0, never, ""},
		"never a Node": {
			with(permanent, func(l *Lease) { l.NodeUID = "" }), nil, false, usual, usual, Expired,
		},
		"terminating":             {notified(ready, protocol.Terminate), nil, false, 0, 35 * time.Second, AfterNotice},
		"an unfinished down":      {notified(permanent, protocol.Down), nil, false, usual, never, ""},
		"terminating, and heard":  {notified(dead, protocol.Terminate), nil, true, 0, never, ""},
		"stopping, which may end": {notified(dead, protocol.Stop), nil, false, usual, usual, Reaped},
	} {
		var v Liveness
		var cause Cause
		after := never
		for at := round; at < time.Hour && cause == ""; at += round {
			if c.speaks && at%(25*time.Second) == 0 {
				v = v.Observe(time.Time{}, int64(at))
			}
			v = v.After(c.lease, round, FromInternet)
			cause, _ = Judge(c.lease, c.node, v, c.reapAfter)
			if cause != "" {
				after = at
			}
		}
		assert.Equal(t, c.after, after, name)
		assert.Equal(t, c.cause, cause, name)
	}
}

func TestWhatCountsAsLiveness(t *testing.T) {
	member := Lease{NodeUID: "uid"}
	seen := Liveness{}.Observe(now, 100).After(member, time.Second, FromInternet)
	for name, c := range map[string]struct {
		v    Liveness
		want bool
	}{
		"more bytes":                {seen.Observe(now, 132), true},
		"the same bytes":            {seen.Observe(now.Add(time.Hour), 100), false},
		"a peer that was made anew": {seen.Observe(time.Time{}, 0), false},
		"a request, but no tunnel":  {seen.Called(member), false},
		"a request before its Node": {seen.Called(Lease{}), true},
		"a request while it drains": {seen.Called(with(member, func(l *Lease) { l.Notice = protocol.Down })), true},
	} {
		assert.Equal(t, c.want, c.v.Heard, name)
	}
}

func TestWhichNodeIsALeasesOwn(t *testing.T) {
	fresh := Lease{Member: Member{Address: address, ProviderID: "aws:///z/i", State: Joining}}
	node := &kube.Node{UID: "first", Addresses: []netip.Addr{address}, Ready: true}
	joined := fresh.Seen(node, false, now)
	again := &kube.Node{UID: "second", ProviderID: "aws:///z/i", Ready: true}
	for name, c := range map[string]struct {
		lease Lease
		want  string
	}{
		"no Node yet":               {fresh.Seen(nil, true, now), "joining  false"},
		"by its address":            {joined, "ready first true"},
		"by its provider ID":        {fresh.Seen(again, false, now), "ready second true"},
		"another Node of its name":  {fresh.Seen(&kube.Node{UID: "x", Ready: true}, true, now), "joining  false"},
		"deleted":                   {joined.Seen(nil, true, now), "not-ready first false"},
		"made again while it lives": {joined.Seen(again, true, now), "ready second true"},
		"made again while silent":   {joined.Seen(again, false, now), "not-ready first false"},
		"Ready as before":           {with(joined, func(l *Lease) { l.ReadyUID = "first" }), "ready first false"},
	} {
		got := fmt.Sprintf("%s %s %t", c.lease.State, c.lease.NodeUID, c.lease.TokenSpent(false))
		assert.Equal(t, c.want, got, name)
	}
}

func TestSilenceCountsOnlyWhileSomethingAsFarAwayGetsThrough(t *testing.T) {
	for _, c := range []struct {
		worker, other string
		counts        bool
	}{
		{"198.51.100.1", "2001:db8::1", true},
		{"198.51.100.1", "192.168.0.2", false},
		{"198.51.100.1", "100.64.0.1", false},
		{"10.0.0.9", "10.0.0.8", true},
		{"10.0.0.9", "127.0.0.1", false},
	} {
		l := Lease{NodeUID: "uid", Source: netip.MustParseAddr(c.worker)}
		v := Liveness{}.After(l, time.Minute, ReachOf(netip.MustParseAddr(c.other)))
		assert.Equal(t, c.counts, v.Silent > 0, "%v", c)
	}
}

func TestTheCloudsWordComesBeforeSilence(t *testing.T) {
	const round, usual = 5 * time.Second, 5 * time.Minute
	dead := Lease{NodeUID: "uid", Member: Member{Address: address, State: NotReady, Ephemeral: true}}
	notified := func(kind protocol.NoticeKind) Lease { return with(dead, func(l *Lease) { l.Notice = kind }) }
	marked := &kube.Node{UID: "uid", Addresses: []netip.Addr{address}, ScaledDown: true}
	for name, c := range map[string]struct {
		lease Lease
		node  *kube.Node
		// The cloud says state for ten minutes, and then later.
		state, later cloud.InstanceState
		reach        Reach
		want         string
	}{
		"terminated":                 {dead, nil, cloud.Terminated, "", FromInternet, "terminated after 10s"},
		"and the uplink is in doubt": {dead, nil, cloud.Terminated, "", Unreached, "terminated after 10s"},
		"and permanent and Ready": {
			Lease{NodeUID: "uid", Member: Member{State: Ready}}, nil, cloud.Terminated, "", 0, "terminated after 10s",
		},
		"running":              {dead, marked, cloud.Running, cloud.Running, FromInternet, ""},
		"running, with notice": {notified(protocol.Terminate), nil, cloud.Running, cloud.Running, FromInternet, ""},
		"running after a down": {notified(protocol.Down), nil, cloud.Running, "", FromInternet, "notice after 35s"},
		"stopped":              {dead, nil, cloud.Stopped, cloud.Stopped, FromInternet, ""},
		"never a Node":         {Lease{}, nil, cloud.Running, cloud.Running, FromInternet, ""},
		"no word":              {dead, nil, "", "", FromInternet, "reaped after 5m0s"},
		"no more word":         {dead, nil, cloud.Stopped, "", FromInternet, "reaped after 15m0s"},
	} {
		var v Liveness
		var got string
		for at := round; at < time.Hour && got == ""; at += round {
			if at > 10*time.Minute {
				c.state = c.later
			}
			v = v.After(c.lease, round, c.reach).Told(c.lease, c.state)
			if cause, _ := Judge(c.lease, c.node, v, usual); cause != "" {
				got = fmt.Sprint(cause, " after ", at)
			}
		}
		assert.Equal(t, c.want, got, name)
	}

	heard := Liveness{Heard: true, Quiet: 9}.After(dead, round, FromInternet).Told(dead, cloud.Terminated)
	cause, _ := Judge(dead, nil, heard, usual)
	assert.Empty(t, cause, "a machine that answers is not the instance that it has named")
}

func TestAnInvitedNodeCannotSpeakForAnothersInstance(t *testing.T) {
	const id = "/i-0123456789abcdef0"
	proved := Lease{Key: "a", Member: Member{Role: "role", ProviderID: "aws:///us-east-2a" + id}}
	invited := Lease{Key: "b", Member: Member{ProviderID: "aws:///us-east-2b" + id}}
	var records Records
	records.Leases = records.Leases.With(invited.Key, invited)
	assert.True(t, records.SpeaksForInstance(invited))
	records.Leases = records.Leases.With(proved.Key, proved)
	assert.False(t, records.SpeaksForInstance(invited))
	assert.True(t, records.SpeaksForInstance(proved))
}
