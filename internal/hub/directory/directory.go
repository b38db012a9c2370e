// Package directory is the list of workers that the hub gives its members for their direct paths.
// It knows what each change was, and how far each member has followed. It keeps nothing on disk.
package directory

import (
	"crypto/rand"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/reports"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// changeLife is how long after a change some worker may still use the list from before it.
const changeLife = protocol.PeersLife + time.Minute

// change is a change to the entry of an address. A later change does not replace it.
type change struct {
	revision uint64
	at       time.Time
	address  netip.Addr
	// left is the name of a worker that others may have called directly at this address, and that has it no more.
	left string
}

// Directory is safe for concurrent use.
type Directory struct {
	news broadcast.Signal

	mu      sync.Mutex
	cursor  protocol.Cursor
	workers map[netip.Addr]protocol.Worker
	// changes are those after the revision oldest, in order.
	changes []change
	oldest  uint64
	// followed is the revision that the member at each address has confirmed.
	followed map[netip.Addr]uint64
}

// New lists the records' members. Workers may still know the members that left shortly before.
func New(records registry.Records, now time.Time) *Directory {
	const first = 1
	d := &Directory{
		cursor:   protocol.Cursor{Epoch: rand.Text()[:10], Revision: first},
		oldest:   first,
		workers:  list(records),
		followed: map[netip.Addr]uint64{},
	}
	for _, member := range records.History {
		if member.State == registry.Gone && now.Sub(member.Ended) < protocol.PeersLife {
			d.changes = append(d.changes, change{revision: first, at: now, address: member.Address, left: member.Name})
		}
	}
	return d
}

func list(records registry.Records) map[netip.Addr]protocol.Worker {
	workers := make(map[netip.Addr]protocol.Worker, records.Leases.Len())
	for _, lease := range records.Leases.All() {
		if lease.State == registry.Leaving {
			continue
		}
		worker := protocol.Worker{
			Name:      lease.Name,
			Address:   lease.Address,
			PublicKey: lease.WireGuardKey,
			Offer:     reports.WireOffer(lease.Offer),
		}
		if lease.Offer.Ability == protocol.Able {
			worker.Seen = lease.Endpoint
		}
		workers[lease.Address] = worker
	}
	return workers
}

// Follow makes the list that of these records, and wakes the members that wait if that is news.
func (d *Directory) Follow(records registry.Records, now time.Time) {
	next := list(records)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expireLocked(now)

	revision := d.cursor.Revision + 1
	var changes []change
	for address, old := range d.workers {
		if next[address].PublicKey == old.PublicKey {
			continue
		}
		gone := change{revision: revision, at: now, address: address}
		if old.Ability != "" {
			gone.left = old.Name
		}
		changes = append(changes, gone)
		delete(d.followed, address)
	}
	for address, worker := range next {
		if worker != d.workers[address] {
			changes = append(changes, change{revision: revision, at: now, address: address})
		}
	}
	if len(changes) == 0 {
		return
	}

	d.workers = next
	d.changes = append(d.changes, changes...)
	d.cursor.Revision = revision
	d.news.Send()
}

func (d *Directory) expireLocked(now time.Time) {
	for len(d.changes) > 0 && now.Sub(d.changes[0].at) > changeLife {
		d.oldest = d.changes[0].revision
		d.changes = d.changes[1:]
	}
}

// Confirm notes that the member at an address has the list up to a cursor. It returns a channel that is closed once
// there is news since that cursor.
func (d *Directory) Confirm(member netip.Addr, since protocol.Cursor) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, listed := d.workers[member]; listed && since.Epoch == d.cursor.Epoch {
		d.followed[member] = since.Revision
	}
	if since == d.cursor {
		return d.news.Next()
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// Since returns what has changed since a cursor, or the whole list if that is not known.
func (d *Directory) Since(since protocol.Cursor) protocol.PeersReply {
	d.mu.Lock()
	defer d.mu.Unlock()
	reply := protocol.PeersReply{Cursor: d.cursor}
	if since.Epoch != d.cursor.Epoch || since.Revision < d.oldest || since.Revision > d.cursor.Revision {
		reply.Whole = true
		reply.Workers = slices.Collect(maps.Values(d.workers))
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

// Remembered gives, for each address to which some worker may still send directly, the name that it knows there.
func (d *Directory) Remembered(now time.Time) map[netip.Addr]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := map[netip.Addr]string{}
	slowest := d.cursor.Revision
	for address, worker := range d.workers {
		if worker.Ability == protocol.Able {
			names[address] = worker.Name
			slowest = min(slowest, d.followed[address])
		}
	}
	for _, c := range d.changes {
		if c.left != "" && c.revision > slowest && now.Sub(c.at) <= changeLife {
			names[c.address] = c.left
		}
	}
	return names
}
