package direct

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// A hub that was asked in vain is left alone for a pause, which doubles while no hub has the cluster's records: each
// change of hub costs a whole list.
const (
	firstRest = 15 * time.Second
	lastRest  = 2 * time.Minute
)

// tour decides which of several hubs is asked for the list. It does no I/O. The zero value is ready to use.
type tour struct {
	// first is the endpoint to ask first. If it is empty, that is the hub which gave the lease.
	first string
	// behind are the hubs that have lost the cluster's records, as far as is known.
	behind []netip.Addr
	// unfit is the hub of the last reply, if that has named itself among them.
	unfit netip.Addr
	rests map[netip.Addr]rest
}

type rest struct {
	length time.Duration
	until  time.Time
}

// answered takes the hubs that a reply calls behind, and reports whether its sender is.
func (t *tour) answered(from protocol.Hub, behind []netip.Addr) (isBehind bool) {
	t.first, t.unfit = from.Endpoint, from.Address
	if !slices.Contains(behind, from.Address) {
		t.behind, t.unfit = behind, netip.Addr{}
		for address, r := range t.rests {
			t.rests[address] = rest{until: r.until}
		}
		return false
	}
	if !slices.Contains(t.behind, from.Address) { // It knows nothing of the others.
		t.behind = append(slices.Clip(t.behind), from.Address)
	}
	return true
}

// leave reports whether another hub is worth asking, and makes that the first. Those that are not behind come first.
func (t *tour) leave(from netip.Addr, roster []protocol.Hub, silent func(netip.Addr) bool, now time.Time) bool {
	others := slices.DeleteFunc(slices.Clone(roster), func(h protocol.Hub) bool {
		return h.Address == from || silent(h.Address) || now.Before(t.rests[h.Address].until)
	})
	if len(others) == 0 {
		return false
	}
	next := others[max(0, slices.IndexFunc(others, func(h protocol.Hub) bool {
		return !slices.Contains(t.behind, h.Address)
	}))]
	t.first = next.Endpoint
	if t.rests == nil {
		t.rests = map[netip.Addr]rest{}
	}
	for _, address := range []netip.Addr{from, next.Address} { // The next one may take no connection.
		if old := t.rests[address]; !now.Before(old.until) {
			length := cmp.Or(min(2*old.length, lastRest), firstRest)
			t.rests[address] = rest{length, now.Add(length)}
		}
	}
	return true
}

// termsOf returns a lease's terms. An older wgjoin has saved the lease of several hubs without its roster, and the
// hub must find that outdated.
func termsOf(lease *protocol.Lease) protocol.LeaseVersion {
	terms := lease.Version()
	if lease != nil && len(lease.Peers) > 1 && len(lease.Roster) == 0 {
		terms.Hubs = "no roster"
	}
	return terms
}
