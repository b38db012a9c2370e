package hubclient

import (
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Workers is the hub's list of workers, as a subscriber gets it.
type Workers struct {
	// ByAddress has this machine too. It is nil if the list is withdrawn. A subscriber must not keep or change the map.
	ByAddress map[netip.Addr]protocol.Worker
	// Changed says that ByAddress may differ from that of the last update.
	Changed bool
	// DirectOff says that the hub allows no direct paths.
	DirectOff bool
	// Expires is when the list must be dropped, unless another update comes first.
	Expires time.Time
}

// workerList puts the hub's replies together. The zero value is no list.
type workerList struct {
	cursor    protocol.Cursor
	workers   map[netip.Addr]protocol.Worker
	directOff bool
	expires   time.Time
	// mixed says that a hub's whole list was passed over, since that hub was stale.
	mixed bool
}

// confirm takes when the request was sent that a hub has just answered.
func (l *workerList) confirm(asked time.Time) { l.expires = asked.Add(protocol.PeersLife) }

func (l *workerList) dropIfExpired(now time.Time) {
	if now.After(l.expires) {
		*l = workerList{}
	}
}

func (l *workerList) update(changed bool) Workers {
	return Workers{ByAddress: l.workers, Changed: changed, DirectOff: l.directOff, Expires: l.expires}
}

// merge takes a reply so that a change of hub ends no direct path. It reports whether the list may have changed.
func (l *workerList) merge(reply protocol.PeersReply, fromStaleHub bool) bool {
	l.cursor = reply.Cursor
	l.directOff = reply.Off

	if reply.Whole && fromStaleHub && l.workers != nil { // A stale hub may lack workers.
		l.mixed = true
		return false
	}
	if reply.Whole || l.workers == nil {
		l.replace(reply.Workers)
		return true
	}

	if l.mixed && !fromStaleHub {
		l.cursor = protocol.Cursor{} // The hub has caught up, so its whole list is asked for again.
	}
	for _, address := range reply.Gone {
		delete(l.workers, address)
	}
	for _, worker := range reply.Workers {
		l.workers[worker.Address] = worker
	}
	return len(reply.Gone) > 0 || len(reply.Workers) > 0
}

// replace keeps each offer that the new list lacks: its hub may have yet to learn what a worker has offered to another.
func (l *workerList) replace(workers []protocol.Worker) {
	next := make(map[netip.Addr]protocol.Worker, len(workers))
	for _, worker := range workers {
		known, found := l.workers[worker.Address]
		if found && known.PublicKey == worker.PublicKey && worker.Ability == "" {
			worker = known
		}
		next[worker.Address] = worker
	}
	l.workers = next
	l.mixed = false
}
