package directory

import (
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	// burstSize is how many entries must change from one look to the next for that to be a burst.
	burstSize = 5
	// maxHold is the longest that a burst keeps news back.
	maxHold = 30 * time.Second
)

// Burst tells when news should wait. Each change is work for every worker, so many joins are better told once, when
// they are over. Their traffic goes through the hub meanwhile. The zero value is ready to use.
type Burst struct {
	last map[netip.Addr]protocol.Worker
	// since is the first look of those that are held, or zero.
	since time.Time
}

// Holds looks at the records, and reports whether they should wait for the next look. A leave never waits.
func (b *Burst) Holds(records registry.Records, now time.Time) bool {
	next, changed, left := list(records), 0, false
	for address, worker := range next {
		if worker != b.last[address] {
			changed++
		}
	}
	for address, old := range b.last {
		left = left || next[address].PublicKey != old.PublicKey
	}
	if b.since.IsZero() {
		b.since = now
	}
	holds := b.last != nil && changed >= burstSize && !left && now.Sub(b.since) < maxHold
	b.last = next
	if !holds {
		b.since = time.Time{}
	}
	return holds
}
