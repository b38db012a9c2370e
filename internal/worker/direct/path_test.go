package direct

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
)

const mtu = 1420

var (
	start = time.Unix(1e9, 0)
	local = netip.MustParseAddrPort("172.31.0.5:51822")
	seen  = netip.MustParseAddrPort("198.51.100.5:4000")
)

func ticks(length time.Duration) []time.Time {
	var times []time.Time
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
func narrowness(p *path, times []time.Time, local, open netip.AddrPort) []bool {
	var narrow []bool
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
	const (
		threeSeconds = 6
		aMinute      = 120
	)
	times := ticks(4 * time.Minute)
	for name, c := range map[string]struct{ local, open netip.AddrPort }{
		"one endpoint":         {local: seen, open: seen},
		"the local one of two": {local: local, open: local},
		"the seen one of two":  {local: local, open: seen},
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
