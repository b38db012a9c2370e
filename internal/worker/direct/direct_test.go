package direct

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const mtu = 1420

var (
	start       = time.Unix(1e9, 0)
	local, seen = netip.MustParseAddrPort("172.31.0.5:51822"), netip.MustParseAddrPort("198.51.100.5:4000")
)

func ticks(length time.Duration) (times []time.Time) {
	for now := start; now.Sub(start) < length; now = now.Add(probeEvery) {
		times = append(times, now)
	}
	return times
}

func TestAnEndpointThatNeverAnswersGetsATrickle(t *testing.T) {
	p := &path{}
	p.wake(start)
	var calls []string
	for _, now := range ticks(time.Hour) {
		if p.due(now) {
			calls = append(calls, fmt.Sprint(now.Sub(start), " ", p.call(now, time.Time{}, local, seen).Port()))
		}
	}
	assert.Equal(t, []string{"0s 51822", "500ms 4000", "1.5s 51822", "2s 4000", "4s 51822"}, calls[:5])
	assert.Less(t, len(calls), 500)
}

func TestAHandshakeThatTheOtherEndBeganIsNotUndone(t *testing.T) {
	p := &path{}
	p.wake(start)
	assert.Zero(t, p.call(start, start, local, seen))
	assert.Equal(t, local, p.call(start.Add(time.Second), start, local, seen), "it led to no answer")
}

func TestAPathThatTurnsNarrowIsLeftWithinThreeSeconds(t *testing.T) {
	for _, narrowFrom := range ticks(3 * time.Second) {
		p := &path{}
		var last time.Time
		for _, now := range ticks(time.Minute) {
			if size := p.probeSize(now, mtu); size < mtu || !now.After(narrowFrom) {
				p.heard(pathprobe.Answer{Mark: pathprobe.Direct, Size: size}, now, mtu)
				last = now
			}
		}
		assert.LessOrEqual(t, last.Add(firewall.DirectFor).Sub(narrowFrom), 3*time.Second)
	}
}

// narrowness makes the calls that are due, and returns whether the path counts as narrow after each tick. Only a
// call to open leads to a handshake, and no echo comes back.
func narrowness(p *path, times []time.Time, local, open netip.AddrPort) (narrow []bool) {
	handshake := p.handshake
	for _, now := range times {
		if p.due(now) {
			if at := p.call(now, handshake, local, seen); at.IsValid() && at == open {
				handshake = now
			}
		}
		narrow = append(narrow, p.isNarrow())
	}
	return narrow
}

func TestAPathCountsAsNarrowForAsLongAsHandshakesCrossIt(t *testing.T) {
	const threeSeconds, aMinute = 6, 120
	times := ticks(4 * time.Minute)
	for name, c := range map[string]struct{ local, open netip.AddrPort }{
		"one endpoint": {seen, seen}, "the local one of two": {local, local}, "the seen one of two": {local, seen},
	} {
		p := &path{}
		p.wake(start)
		assert.NotContains(t, narrowness(p, times[:2*aMinute], c.local, c.open)[threeSeconds:], false, name)
		assert.NotContains(t, narrowness(p, times[2*aMinute:], c.local, netip.AddrPort{})[aMinute:], true, name)
	}
}

func TestAHandshakeFromBeforeACutDoesNotMakeAPathNarrow(t *testing.T) {
	p := &path{handshake: start.Add(-time.Minute), direct: answer{at: start}}
	p.wake(start)
	assert.NotContains(t, narrowness(p, ticks(time.Minute), local, netip.AddrPort{}), true)
}

func TestAnAddressWithANewKeyStartsAfresh(t *testing.T) {
	own, other := netip.MustParseAddr("10.207.0.2"), netip.MustParseAddr("10.207.0.3")
	var l list
	update := func(whole bool, key string) *path {
		workers := []protocol.Worker{{Name: "self", Address: own}, {Address: other, PublicKey: key}}
		require.True(t, l.update(protocol.PeersReply{Whole: whole, Workers: workers}, own, start))
		require.Len(t, l.paths, 1)
		return l.paths[other]
	}
	first := update(true, "a")
	assert.Same(t, first, update(true, "a"), "the hub has restarted")
	assert.NotSame(t, first, update(false, "b"))
	assert.False(t, l.update(protocol.PeersReply{}, own, start))
	l.update(protocol.PeersReply{Gone: []netip.Addr{other}}, own, start)
	assert.Empty(t, l.paths)
}

func TestTheReasonNamesWhatStandsInTheWay(t *testing.T) {
	public := netip.MustParseAddrPort("192.0.2.9:51822")
	for want, change := range map[fault.Code]func(*worker, *path){
		NAT:              func(*worker, *path) {},
		SecurityGroup:    func(w *worker, p *path) { w.self.Network, p.Network = "vpc-1", "vpc-1" },
		Firewall:         func(_ *worker, p *path) { p.Local, p.Seen = public, public },
		fault.NarrowPath: func(_ *worker, p *path) { p.handshake = start },
		NotYet:           func(_ *worker, p *path) { p.calls = 0 },
		OldWorker:        func(_ *worker, p *path) { p.Ability = "" },
		NoNFTables:       func(w *worker, _ *path) { w.tableErr = firewall.ErrUnavailable },
		Off:              func(_ *worker, p *path) { p.Ability = "some later word" },
		NoList:           func(w *worker, _ *path) { w.paths = nil },
	} {
		p := &path{calls: 2}
		p.Address, p.Ability, p.Local, p.Seen = netip.MustParseAddr("10.207.0.3"), protocol.Able, local, seen
		w := &worker{Config: Config{On: true, Address: p.Address.Prev()}, list: list{paths: map[netip.Addr]*path{}}}
		w.self.Local, w.self.Seen = local, netip.MustParseAddrPort("203.0.113.9:1")
		change(w, p)
		assert.Equal(t, want, w.whyHub(p).Code)
	}
}

func TestAListLapsesTenMinutesAfterTheLastRequestThatWasAnswered(t *testing.T) {
	var l list
	assert.False(t, l.lapsed(start), "there is nothing to drop")
	l.update(protocol.PeersReply{}, netip.Addr{}, start)
	assert.False(t, l.lapsed(start.Add(10*time.Minute)))
	assert.True(t, l.lapsed(start.Add(10*time.Minute+time.Second)))
}
