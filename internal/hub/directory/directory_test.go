package directory

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

var start = time.Unix(1e9, 0)

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 207, byte(n >> 8), byte(n)}) }

func with(r registry.Records, n int, name string) registry.Records {
	l := registry.Lease{WireGuardKey: name, Offer: registry.Offer{Ability: protocol.Able}}
	l.Name = name
	l.Address = address(n)
	r.Leases = r.Leases.With(protocol.Fingerprint(fmt.Sprint(n)), l)
	return r
}

func without(r registry.Records, n int) registry.Records {
	r.Leases = r.Leases.Without(protocol.Fingerprint(fmt.Sprint(n)))
	return r
}

// ask does not wait.
func ask(d *Directory, n int, since protocol.Cursor) protocol.PeersReply {
	d.Confirm(address(n), since)
	return d.Since(since)
}

func TestAJoinOrALeaveAmongAThousandIsOneEntry(t *testing.T) {
	var r registry.Records
	for n := range 1000 {
		r = with(r, n, fmt.Sprint("n", n))
	}
	d := New(r, start)
	first := ask(d, 0, protocol.Cursor{})
	require.True(t, first.Whole)
	require.Len(t, first.Workers, 1000)
	assert.Equal(t, protocol.PeersReply{Cursor: first.Cursor}, ask(d, 0, first.Cursor))

	news := d.Confirm(address(0), first.Cursor)
	d.Follow(r, start)
	select {
	case <-news:
		t.Fatal("nothing has changed")
	default:
	}
	d.Follow(without(with(r, 1000, "new"), 7), start)
	<-news
	<-d.Confirm(address(0), first.Cursor) // A member that asks late does not wait either.
	reply := d.Since(first.Cursor)
	assert.False(t, reply.Whole)
	assert.Equal(t, []netip.Addr{address(7)}, reply.Gone)
	require.Len(t, reply.Workers, 1)
	assert.Equal(t, "new", reply.Workers[0].Name)
}

func TestAWorkerThatFollowsTheChangesHasTheList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r registry.Records
		var cursor protocol.Cursor
		now := start
		known := map[netip.Addr]protocol.Worker{}
		d := New(r, now)
		place := rapid.IntRange(1, 4)
		name := rapid.StringMatching(`[ab]`)
		t.Repeat(map[string]func(*rapid.T){
			"join":    func(t *rapid.T) { r = with(r, place.Draw(t, "at"), name.Draw(t, "name")) },
			"leave":   func(t *rapid.T) { r = without(r, place.Draw(t, "at")) },
			"publish": func(*rapid.T) { d.Follow(r, now) },
			"wait":    func(*rapid.T) { now = now.Add(changeLife/2 + time.Second) },
			"restart": func(*rapid.T) { d = New(r, now) },
			"ask": func(t *rapid.T) {
				d.Follow(r, now)
				reply := ask(d, 0, cursor)
				cursor = reply.Cursor
				if reply.Whole {
					clear(known)
				}
				for _, gone := range reply.Gone {
					delete(known, gone)
				}
				for _, worker := range reply.Workers {
					known[worker.Address] = worker
				}
				require.Equal(t, list(r), known)
			},
		})
	})
}

func TestAnAddressIsRememberedUntilAllHaveHeardOrTheirListsHaveLapsed(t *testing.T) {
	r := with(with(with(registry.Records{}, 1, "prompt"), 2, "late"), 3, "gone")
	d := New(r, start)
	old := ask(d, 1, protocol.Cursor{}).Cursor
	assert.Equal(t, "gone", d.Remembered(start)[address(3)], "its lease may end before the next Follow")
	r = without(r, 3)
	d.Follow(r, start)
	ask(d, 1, ask(d, 1, old).Cursor)
	current := ask(d, 2, old).Cursor
	assert.Equal(t, "gone", d.Remembered(start)[address(3)], "one has been told, and has not confirmed it")
	assert.NotContains(t, d.Remembered(start.Add(changeLife+time.Second)), address(3))
	ask(d, 2, current)
	assert.NotContains(t, d.Remembered(start), address(3))

	r.History = []registry.Member{{Name: "gone", Address: address(3), State: registry.Gone, Ended: start}}
	assert.Contains(t, New(r, start).Remembered(start), address(3), "a hub that starts knows of no confirmation")
}
