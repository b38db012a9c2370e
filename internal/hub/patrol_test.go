package hub

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

const instance = "i-0123456789abcdef0"

// register makes the Node that the machine with this lease would.
func (f *fixture) register(name string, reply protocol.Reply, providerID string, taints ...standin.Taint) {
	var node standin.Object
	node.Metadata.Name, node.Spec.ProviderID, node.Spec.Taints = name, providerID, taints
	node.Status.Addresses = []standin.Address{{Type: "InternalIP", Address: reply.Lease.Address.Addr().String()}}
	node.Status.Conditions = []standin.Condition{{Type: "Ready", Status: "Unknown"}}
	_, status := f.api.Call(http.MethodPost, "/api/v1/nodes", node)
	require.Equal(f.t, http.StatusCreated, status)
}

func (f *fixture) mustJoin(keys protocol.Keys, name string, byRole bool) protocol.Reply {
	reply, err := f.join(keys, name, byRole)
	require.NoError(f.t, err)
	return reply
}

// watch is a round that counts as this long.
func (f *fixture) watch(watched time.Duration) {
	_, err := f.patrol(f.t.Context(), watched)
	require.NoError(f.t, err)
}

func (f *fixture) count(path string) int {
	list, _ := f.api.Call(http.MethodGet, path, nil)
	return len(list.Items)
}

func (f *fixture) useInvite(terms InviteTerms) protocol.InviteID {
	invitation, err := f.invite(f.t.Context(), terms)
	require.NoError(f.t, err)
	f.guest = invitation.Invite
	return invitation.InviteID
}

func TestEachKindOfSilenceEndsALeaseAtItsOwnTime(t *testing.T) {
	const never = time.Duration(0)
	dead := report.Member{State: report.NotReady, Ephemeral: true}
	with := func(change func(*member)) *member {
		m := &member{lease: lease{Member: dead, NodeUID: "uid"}}
		change(m)
		return m
	}
	for name, c := range map[string]struct {
		member           *member
		speaks           bool
		reapAfter, after time.Duration
	}{
		"silent and not Ready":    {with(func(*member) {}), false, 5 * time.Minute, 5 * time.Minute},
		"marked for deletion":     {with(func(m *member) { m.scaledDown = true }), false, 5 * time.Minute, 35 * time.Second},
		"marked, and heard":       {with(func(m *member) { m.scaledDown = true }), true, 5 * time.Minute, never},
		"not Ready, and heard":    {with(func(*member) {}), true, 5 * time.Minute, never},
		"silent, and Ready":       {with(func(m *member) { m.State = report.Ready }), false, 5 * time.Minute, never},
		"permanent":               {with(func(m *member) { m.Ephemeral, m.scaledDown = false, true }), false, 5 * time.Minute, never},
		"reaping is off":          {with(func(m *member) { m.scaledDown = true }), false, 0, never},
		"never a Node":            {with(func(m *member) { m.Ephemeral, m.NodeUID = false, "" }), false, 5 * time.Minute, 5 * time.Minute},
		"terminating":             {with(func(m *member) { m.State, m.Notice = report.Ready, protocol.Terminate }), false, 0, 35 * time.Second},
		"terminating, and heard":  {with(func(m *member) { m.Notice = protocol.Terminate }), true, 0, never},
		"stopping, which may end": {with(func(m *member) { m.Notice = protocol.Stop }), false, 5 * time.Minute, 5 * time.Minute},
	} {
		after := never
		for now := round; now < time.Hour && after == never; now += round {
			if c.speaks && now%(25*time.Second) == 0 {
				c.member.count(int64(now))
			}
			if why, _ := c.member.judge(round, c.reapAfter); why != "" {
				after = now
			}
		}
		assert.Equal(t, c.after, after, name)
	}
}

func TestSilenceIsNotCountedWhileTheAPIOrTheHubIsAwayOrFromTheClock(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	f.register(instance, f.mustJoin(keys, instance, true), "")
	f.watch(0)
	f.watch(4 * time.Minute)

	f.apiDown.Store(true)
	_, err := f.patrol(t.Context(), time.Hour)
	require.Error(t, err)
	f.apiDown.Store(false)
	f.watch(round)
	require.Len(t, f.members.byKey, 1, "the API was away")

	long := time.Now().AddDate(-1, 0, 0)
	require.NoError(t, f.update(f.members.byName[instance], func(l *lease) { l.Enrolled, l.Handshake = long, long }))
	f.reopen()
	f.watch(4 * time.Minute)
	require.Len(t, f.members.byKey, 1, "the hub was away, or its clock has jumped")
	f.watch(time.Minute)
	assert.Empty(t, f.members.byKey)
	assert.Zero(t, f.count("/api/v1/nodes"))
}

func TestOnlyTheNodeThatWasEnrolledIsDeleted(t *testing.T) {
	const providerID = "aws:///us-east-1a/" + instance
	f := newFixture(t)
	reply := f.mustJoin(protocol.NewKeys(), instance, true)
	f.register(instance, reply, providerID)
	f.watch(0)
	f.api.Call(http.MethodDelete, "/api/v1/nodes/"+instance, nil)
	f.register(instance, reply, providerID)
	f.watch(time.Hour)
	assert.Empty(t, f.members.byKey)
	assert.Equal(t, 1, f.count("/api/v1/nodes"), "it has another UID, and came while the machine was silent")

	f.api.Call(http.MethodDelete, "/api/v1/nodes/"+instance, nil)
	f.mustJoin(protocol.NewKeys(), instance, true)
	f.register(instance, reply, "aws:///us-east-1a/i-0fffffffffffffff0")
	f.watch(0)
	f.watch(time.Hour)
	assert.Empty(t, f.members.byKey)
	assert.Equal(t, 1, f.count("/api/v1/nodes"), "it has another provider ID and address")
}

func TestANodeThatTheAutoscalerMarkedGoesSooner(t *testing.T) {
	f := newFixture(t)
	f.register(instance, f.mustJoin(protocol.NewKeys(), instance, true), "", standin.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: "NoSchedule"})
	f.watch(0)
	f.watch(lastWord)
	assert.Zero(t, f.count("/api/v1/nodes"))
}

func TestAReapedInvitedNodeReturnsForThirtyDaysUnlessItsInviteIsRevoked(t *testing.T) {
	f, keys := newFixture(t), protocol.NewKeys()
	id := f.useInvite(InviteTerms{Uses: 1, Ephemeral: true})
	f.mustJoin(keys, "n", false)
	f.guest = ""
	vanish := func(ago time.Duration) {
		f.watch(0)
		f.watch(time.Hour)
		require.Empty(t, f.members.byKey)
		f.reopen()
		a := f.absent[keys.Fingerprint()]
		a.Since = a.Since.Add(-ago)
		f.absent[keys.Fingerprint()] = a
	}
	assertUnknown := func(name string) {
		_, err := f.join(keys, name, false)
		require.Error(t, err)
		assert.Equal(t, protocol.UnknownKey, fault.From(err).Code)
	}
	vanish(returnWindow - time.Hour)
	assertUnknown("another-name")
	assert.NotEmpty(t, f.mustJoin(keys, "n", false).Token)
	assert.True(t, f.members.byName["n"].Ephemeral)

	vanish(returnWindow)
	assertUnknown("n")
	f.reopen()
	_, err := f.revoke(t.Context(), Revocation{Invite: id})
	require.NoError(t, err)
	assertUnknown("n")
}

func TestAddressesAreReusedOldestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, held := newPool(netip.MustParsePrefix("10.0.0.1/29"), netip.Addr{}, nil), map[netip.Addr]bool{}
		var queue, leased []netip.Addr
		for i := range 5 {
			queue = append(queue, netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 2)}))
		}
		for range 40 {
			if i := rapid.IntRange(-3, 4).Draw(t, "leaver"); i >= 0 && i < len(leased) {
				_, committed := p.release(leased[i])
				committed()
				delete(held, leased[i])
				queue, leased = append(queue, leased[i]), slices.Delete(leased, i, i+1)
			} else if next := p.next(func(a netip.Addr) bool { return held[a] }); len(queue) == 0 {
				require.False(t, next.IsValid())
			} else {
				require.Equal(t, queue[0], next)
				p.take(next)
				held[next], queue, leased = true, queue[1:], append(leased, next)
			}
		}
	})
}

func TestAThousandNodesThatVanishLeakNothing(t *testing.T) {
	f := newFixture(t)
	f.useInvite(InviteTerms{Ephemeral: true})
	type usage struct{ goroutines, heap, database int64 }
	cycles := 0
	run := func(until int) usage {
		for ; cycles < until; cycles += 10 {
			for i := cycles; i < cycles+10; i++ {
				name := fmt.Sprintf("i-%017x", i)
				if reply := f.mustJoin(protocol.NewKeys(), name, i%5 == 0); i%10 != 1 {
					f.register(name, reply, "")
				}
			}
			f.watch(0)
			f.watch(time.Hour)
			require.NoError(t, f.flush())
			require.Empty(t, f.link)
			require.Empty(t, f.members.byKey)
			require.Zero(t, f.count("/api/v1/nodes")+f.count("/api/v1/namespaces/kube-system/secrets"))
			events, _ := f.api.Call(http.MethodGet, "/api/v1/namespaces/default/events", nil)
			require.Len(t, events.Items, 10)
			for _, event := range events.Items { // The API server lets them expire.
				f.api.Call(http.MethodDelete, "/api/v1/namespaces/default/events/"+event.Metadata.Name, nil)
			}
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // This one empties the pools.
		runtime.ReadMemStats(&memory)
		info, err := os.Stat(f.root + databaseFile)
		require.NoError(t, err)
		return usage{int64(runtime.NumGoroutine()), int64(memory.HeapAlloc), info.Size()}
	}
	half, whole := run(500), run(1000)
	t.Logf("after 500 cycles %+v, after 1,000 %+v", half, whole)
	assert.LessOrEqual(t, whole.goroutines, half.goroutines)
	assert.Equal(t, half.database, whole.database)
	assert.Less(t, whole.heap-half.heap, int64(500*200), "a member alone takes more than 200 bytes")
	assert.Equal(t, newRoster(), f.members)
	assert.Len(t, f.absent, maxSharing)
}
