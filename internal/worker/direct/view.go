package direct

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
)

// view is all that this machine knows of the other workers, and of its own means to reach them. It does no I/O.
type view struct {
	Config
	// echoErr says why no echo can be sent. tableErr says why there is no table, though there should be one.
	echoErr  error
	tableErr error

	// paths is nil while there is no list from the hub.
	paths map[netip.Addr]*path
	// self is this machine's entry in the hub's list.
	self    protocol.Worker
	hubOff  bool
	expires time.Time

	// probed are the paths that have traffic, and one of the maxProbed places.
	probed map[netip.Addr]*path
}

// isOn reports whether this machine wants direct paths, and can probe them.
func (v *view) isOn() bool { return v.On && v.echoErr == nil }

// enabled reports whether the hub allows direct paths too, and has given its list.
func (v *view) enabled() bool { return v.isOn() && v.paths != nil && !v.hubOff }

func (v *view) ability() protocol.Ability {
	switch {
	case !v.isOn():
		return protocol.SwitchedOff
	case v.tableErr != nil:
		return protocol.NoNFTables
	default:
		return protocol.Able
	}
}

func (v *view) hasExpired(now time.Time) bool { return !v.expires.IsZero() && now.After(v.expires) }

// update keeps what is known of the path to each worker that stays. It reports whether the kernel must follow.
func (v *view) update(workers hubclient.Workers) bool {
	changed := workers.Changed || v.paths == nil || v.hubOff != workers.DirectOff
	v.hubOff = workers.DirectOff
	v.expires = workers.Expires
	if workers.ByAddress == nil {
		v.paths = nil
		v.self = protocol.Worker{}
		return true
	}
	if !changed {
		return false
	}

	paths := make(map[netip.Addr]*path, len(workers.ByAddress))
	for address, worker := range workers.ByAddress {
		if address == v.Address {
			v.self = worker
			continue
		}
		known := v.paths[address]
		if known == nil || known.PublicKey != worker.PublicKey {
			known = &path{}
		}
		known.Worker = worker
		paths[address] = known
	}
	v.paths = paths
	return true
}

// usable reports whether a worker can have a direct path to this one.
func (v *view) usable(p *path) bool {
	_, theyHaveAlias := netmap.Alias(p.Address)
	_, weHaveAlias := netmap.Alias(v.Address)
	return theyHaveAlias && weHaveAlias && p.Ability == protocol.Able
}

// isCurrent reports whether a path is usable, and still that of the list's worker at its address.
func (v *view) isCurrent(p *path) bool { return p != nil && v.paths[p.Address] == p && v.usable(p) }

func (v *view) usablePaths() []*path {
	var usable []*path
	for _, p := range v.paths {
		if v.usable(p) {
			usable = append(usable, p)
		}
	}
	return usable
}

// pathsTo returns the paths of the listed workers among these addresses.
func (v *view) pathsTo(addresses []netip.Addr) []*path {
	var paths []*path
	for _, address := range addresses {
		if p := v.paths[address]; p != nil {
			paths = append(paths, p)
		}
	}
	return paths
}

// chooseProbed gives the places to the busy workers, and a worker that has a place keeps it. It returns the paths that
// are due for a call, and the paths that have lost their place without answering.
func (v *view) chooseProbed(now time.Time, busy []netip.Addr) (due, silent []*path) {
	next := make(map[netip.Addr]*path, len(v.probed))
	for _, address := range busy {
		if p := v.probed[address]; v.isCurrent(p) {
			next[address] = p
		}
	}
	for _, p := range v.pathsTo(busy) {
		if next[p.Address] == nil && len(next) < maxProbed && v.usable(p) {
			p.wake(now)
			next[p.Address] = p
		}
	}

	for address, p := range v.probed {
		p.probed = next[address] == p
		if !p.probed && !p.answers(now) && v.isCurrent(p) {
			silent = append(silent, p)
		}
	}
	for _, p := range next {
		if p.due(now) {
			due = append(due, p)
		}
	}
	v.probed = next
	return due, silent
}

// find returns the path to the worker of this name or address.
func (v *view) find(name string) (*path, error) {
	if v.paths == nil {
		return nil, reason(NoList, noListYet, "see: wgjoin doctor")
	}
	if strings.EqualFold(v.self.Name, name) || v.Address.String() == name {
		return nil, fault.Usage("that is this machine", "give another worker's name")
	}
	for address, p := range v.paths {
		if strings.EqualFold(p.Name, name) || address.String() == name {
			return p, nil
		}
	}
	return nil, fault.Usage("the hub lists no worker of that name or address",
		"see on the hub: wgjoin hub nodes; the server and static workers are always reached through the hub")
}

// neighbours returns up to most workers of this machine's own network, the busy ones first.
func (v *view) neighbours(busy []netip.Addr, most int) []*path {
	var found []*path
	for _, p := range slices.AppendSeq(v.pathsTo(busy), maps.Values(v.paths)) {
		if len(found) < most && v.usable(p) && v.isNeighbour(p) && !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	return found
}

// isNeighbour reports whether a worker is in this machine's VPC or, where no cloud tells, behind its public address.
func (v *view) isNeighbour(p *path) bool {
	if v.self.Network != "" && p.Network != "" {
		return v.self.Network == p.Network
	}
	return p.Seen.IsValid() && p.Seen.Addr() == v.self.Seen.Addr()
}
