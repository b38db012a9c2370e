package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
)

// mirror makes a local store hold what the cluster's objects say, and knows the version of each.
//
// Only an address is made one holder's by the API server. Two hubs can still give one name or key away at the same
// moment. Of such rivals the older object stands, and the other is a loser: no hub counts it, and any deletes it.
type mirror struct {
	local Store
	kinds map[string]kind

	// mu guards the rest, and keeps it in step with local.
	mu      sync.Mutex
	objects map[string]known
	losers  []string
	// seen is the version up to which all changes have arrived.
	seen uint64
}

// known is an object that the cluster has. Its Born is always set.
type known struct {
	kube.RecordSpec
	entry
	version string
}

// numberOf reads a resource version, which for one resource counts up.
func numberOf(version string) uint64 {
	number, _ := strconv.ParseUint(version, 10, 64)
	return number
}

// read gives no entry for a table of a later release, or a value that somebody has broken. That keeps its address.
func (m *mirror) read(record *kube.HubRecord) known {
	object := known{RecordSpec: record.Spec, version: record.ResourceVersion}
	object.Born = cmp.Or(object.Born, numberOf(object.version))
	if kind, found := m.kinds[object.Table]; found {
		e, err := kind.decode(object.Key, object.Value)
		if err == nil && (e.holder == nil || e.holder.At().String() == record.Name) {
			object.entry = e
		}
	}
	return object
}

var errNoRecords = errors.New("the cluster has none of the hubs' records")

// Listed implements kube.RecordFollower.
func (m *mirror) Listed(all []*kube.HubRecord, version string) error {
	objects, hasHub := make(map[string]known, len(all)), false
	for _, record := range all {
		objects[record.Name], hasHub = m.read(record), hasHub || record.Spec.Table == hubsTable
	}
	if !hasHub { // They were deleted, or k3s has other data. To follow would cut every worker off.
		return errNoRecords
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects, m.seen = objects, numberOf(version)
	// A hub that woke up as the founder again would put its old records over all that it had granted since.
	_, founding := founder(m.local.Snapshot())
	return m.edit(Durability(founding), m.rebuilt)
}

// Changed implements kube.RecordFollower.
func (m *mirror) Changed(record *kube.HubRecord, deleted bool) {
	is := m.read(record)
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.objects[record.Name]
	m.objects[record.Name], m.seen = is, numberOf(is.version)
	if deleted {
		delete(m.objects, record.Name)
		is = known{}
	}
	_ = m.edit(Deferred, func(r registry.Records) registry.Records { // Such a change is only in memory.
		if len(m.losers) == 0 {
			if next, added := is.into(was.outOf(r)); added {
				return next
			}
		}
		return m.rebuilt(r)
	})
}

func (e entry) into(r registry.Records) (_ registry.Records, added bool) {
	if e.holder != nil {
		return r.Holding(e.holder)
	}
	if e.with != nil {
		e.with(&r)
	}
	return r, true
}

func (e entry) outOf(r registry.Records) registry.Records {
	if e.holder != nil {
		return r.Releasing(e.holder)
	}
	if e.without != nil {
		e.without(&r)
	}
	return r
}

// rebuilt returns r with the objects in place of its records, and notes the losers. A loser's own younger rival loses
// too, so that who stands follows from the objects alone, and not from the order in which a hub has learned of them.
func (m *mirror) rebuilt(r registry.Records) registry.Records {
	for _, kind := range m.kinds {
		kind.clear(&r)
	}
	r, _ = r.Index() // Nothing is left that could be wrong.
	hadCursor := r.Cursor.IsValid()
	m.losers = nil
	for _, name := range slices.SortedFunc(maps.Keys(m.objects), func(a, b string) int {
		return cmp.Compare(m.objects[a].Born, m.objects[b].Born)
	}) {
		e := m.objects[name].entry
		next, added := e.into(r)
		beaten := func(loser string) bool { return registry.Rivals(m.objects[loser].holder, e.holder) }
		if e.holder != nil && (!added || slices.ContainsFunc(m.losers, beaten)) {
			m.losers = append(m.losers, name)
		} else if r = next; e.holder != nil && !hadCursor {
			r.Cursor = e.holder.At()
		}
	}
	return r
}

// edit needs mu. It also wakes all who wait for a change.
func (m *mirror) edit(durability Durability, change func(registry.Records) registry.Records) error {
	_, err := Update(context.Background(), m.local, durability, func(r registry.Records) (registry.Records, error) {
		return change(r), nil
	})
	return err
}

// await returns once done holds, which is called under mu.
func (m *mirror) await(ctx context.Context, done func() bool) error {
	for {
		m.mu.Lock()
		finished, changed := done(), m.local.Watch(m.local.Snapshot().Revision)
		m.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("a change does not come back from the API: %w", ctx.Err())
		}
	}
}

func (m *mirror) object(name string) (object known, loses bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[name], slices.Contains(m.losers, name)
}

func founder(r registry.Records) (registry.Hub, bool) {
	for _, h := range r.Hubs.All() {
		if h.State == registry.Founding {
			return h, true
		}
	}
	return registry.Hub{}, false
}
