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
	// heldSince is the time of the first look whose news is still held, or zero.
	heldSince time.Time
}

// Holds looks at the records, and reports whether they should wait for the next look. A worker's leaving never waits.
func (b *Burst) Holds(records registry.Records, now time.Time) bool {
	before := b.last
	b.last = list(records)
	if b.heldSince.IsZero() {
		b.heldSince = now
	}

	isBurst := before != nil && countChanged(before, b.last) >= burstSize
	if isBurst && !anyLeft(before, b.last) && now.Sub(b.heldSince) < maxHold {
		return true
	}
	b.heldSince = time.Time{}
	return false
}

func countChanged(before, after map[netip.Addr]protocol.Worker) int {
	changed := 0
	for address, worker := range after {
		if worker != before[address] {
			changed++
		}
	}
	return changed
}

func anyLeft(before, after map[netip.Addr]protocol.Worker) bool {
	for address, old := range before {
		if after[address].PublicKey != old.PublicKey {
			return true
		}
	}
	return false
}
