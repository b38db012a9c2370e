// Package directory is the list of workers that the hub gives its members for their direct paths.
// It knows what each change was, and how far each member has followed. It keeps nothing on disk.
package directory

import (
	"context"
	"crypto/rand"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// change is one to the entry of an address. A later one does not replace it.
type change struct {
	revision uint64
	at       time.Time
	address  netip.Addr
	// left is the name of a worker that others may have called directly at this address, and that has it no more.
	left string
}

// Directory is safe for concurrent use.
type Directory struct {
	mu      sync.Mutex
	cursor  protocol.Cursor
	workers map[netip.Addr]protocol.Worker
	// changes are those after the revision oldest, in order.
	changes []change
	oldest  uint64
	// followed is the revision that the member at each address has confirmed.
	followed map[netip.Addr]uint64
	// news is closed at the next change.
	news chan struct{}
}

// New lists the records' members. Workers may still know those that left shortly before.
func New(records registry.Records, now time.Time) *Directory {
	d := &Directory{
		cursor: protocol.Cursor{Epoch: rand.Text()[:10], Revision: 1}, oldest: 1, workers: list(records),
		followed: map[netip.Addr]uint64{}, news: make(chan struct{}),
	}
	for _, m := range records.History {
		if m.State == registry.Gone && now.Sub(m.Ended) < protocol.PeersLife {
			d.changes = append(d.changes, change{1, now, m.Address, m.Name})
		}
	}
	return d
}

func list(records registry.Records) map[netip.Addr]protocol.Worker {
	workers := make(map[netip.Addr]protocol.Worker, records.Leases.Len())
	for _, l := range records.Leases.All() {
		if l.State == registry.Leaving {
			continue
		}
		worker := protocol.Worker{Name: l.Name, Address: l.Address, PublicKey: l.WireGuardKey, Offer: l.Offer}
		if l.Offer.Ability == protocol.Able {
			worker.Seen = l.Endpoint
		}
		workers[l.Address] = worker
	}
	return workers
}

// Follow notes how the records differ from the list, and wakes those that wait. Calls must not overlap.
func (d *Directory) Follow(records registry.Records, now time.Time) {
	next := list(records)
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.changes) > 0 && now.Sub(d.changes[0].at) > keep {
		d.oldest, d.changes = d.changes[0].revision, d.changes[1:]
	}
	before, revision := len(d.changes), d.cursor.Revision+1
	for address, old := range d.workers {
		if next[address].PublicKey == old.PublicKey {
			continue
		}
		gone := change{revision: revision, at: now, address: address}
		if old.Ability != "" {
			gone.left = old.Name
		}
		d.changes = append(d.changes, gone)
		delete(d.followed, address)
	}
	for address, worker := range next {
		if worker != d.workers[address] {
			d.changes = append(d.changes, change{revision: revision, at: now, address: address})
		}
	}
	d.workers = next
	if len(d.changes) > before {
		close(d.news)
		d.cursor.Revision, d.news = revision, make(chan struct{})
	}
}

// keep is how long after a change some worker may still use the list from before it.
const keep = protocol.PeersLife + time.Minute

// Since answers the member at an address. With no news, it waits for some until ctx ends.
func (d *Directory) Since(ctx context.Context, member netip.Addr, since protocol.Cursor) protocol.PeersReply {
	if news, current := d.confirm(member, since); current {
		select {
		case <-news:
		case <-ctx.Done():
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	reply := protocol.PeersReply{Cursor: d.cursor}
	if since.Epoch != d.cursor.Epoch || since.Revision < d.oldest || since.Revision > d.cursor.Revision {
		reply.Whole, reply.Workers = true, slices.Collect(maps.Values(d.workers))
		return reply
	}
	told := map[netip.Addr]bool{}
	for _, c := range slices.Backward(d.changes) {
		if c.revision <= since.Revision {
			break
		}
		if told[c.address] {
			continue
		}
		told[c.address] = true
		if worker, listed := d.workers[c.address]; listed {
			reply.Workers = append(reply.Workers, worker)
		} else {
			reply.Gone = append(reply.Gone, c.address)
		}
	}
	return reply
}

func (d *Directory) confirm(member netip.Addr, since protocol.Cursor) (news <-chan struct{}, current bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, listed := d.workers[member]; listed && since.Epoch == d.cursor.Epoch {
		d.followed[member] = since.Revision
	}
	return d.news, since == d.cursor
}

// Remembered gives, for each address to which some worker may still send directly, the name that it knows there.
func (d *Directory) Remembered(now time.Time) map[netip.Addr]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names, slowest := map[netip.Addr]string{}, d.cursor.Revision
	for address, worker := range d.workers {
		if worker.Ability == protocol.Able {
			names[address], slowest = worker.Name, min(slowest, d.followed[address])
		}
	}
	for _, c := range d.changes {
		if c.left != "" && c.revision > slowest && now.Sub(c.at) <= keep {
			names[c.address] = c.left
		}
	}
	return names
}
