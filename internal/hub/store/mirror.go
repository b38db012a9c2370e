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

// mirror makes a local store hold what the cluster's objects say, and knows the version of each object.
//
// The API server gives an address to only one holder. But two hubs can still give away the same name or key at the same
// moment, at different addresses. Of such rivals the older object stands. The other is a loser: no hub counts it, and
// any hub deletes it.
type mirror struct {
	local  Store
	tables map[string]registry.StoredTable

	// mu guards the fields below, and keeps them in step with local.
	mu      sync.Mutex
	objects map[string]mirrored
	losers  []string
	// seen is the resource version up to which all changes have arrived.
	seen uint64
}

// mirrored is an object that the cluster has. Its Born is always set.
type mirrored struct {
	kube.RecordSpec
	version string
	// row is nil for a table of a later release, and for a value that somebody has broken. Such an object still keeps
	// its address from being given away.
	row registry.Row
}

func (m mirrored) holder() registry.Holder {
	if m.row == nil {
		return nil
	}
	return m.row.Holder()
}

// addTo adds the object's record, unless the records have a rival of it.
func (m mirrored) addTo(records registry.Records) (_ registry.Records, added bool) {
	if holder := m.holder(); holder != nil {
		if records.HasRival(holder) {
			return records, false
		}
		return records.With(holder), true
	}
	if m.row != nil {
		m.row.PutInto(&records)
	}
	return records, true
}

func (m mirrored) removeFrom(records registry.Records) registry.Records {
	if holder := m.holder(); holder != nil {
		return records.Without(holder)
	}
	if m.row != nil {
		m.row.DeleteFrom(&records)
	}
	return records
}

// versionNumber reads a resource version, which for one resource counts up.
func versionNumber(version string) uint64 {
	number, _ := strconv.ParseUint(version, 10, 64)
	return number
}

func (m *mirror) decode(record *kube.HubRecord) mirrored {
	object := mirrored{RecordSpec: record.Spec, version: record.ResourceVersion}
	if object.Born == 0 { // The object has never been updated.
		object.Born = versionNumber(object.version)
	}
	table, known := m.tables[object.Table]
	if !known {
		return object
	}
	row, err := table.Decode(object.Key, []byte(object.Value))
	if err != nil {
		return object
	}
	if holder := row.Holder(); holder == nil || holder.At().String() == record.Name {
		object.row = row
	}
	return object
}

var errNoRecords = errors.New("the cluster has none of the hubs' records")

// Listed implements kube.RecordFollower.
func (m *mirror) Listed(all []*kube.HubRecord, version string) error {
	isHub := func(record *kube.HubRecord) bool { return record.Spec.Table == registry.HubsTable }
	// A list without any hub means that the records were deleted, or that k3s has other data. Following it would cut
	// all workers off.
	if !slices.ContainsFunc(all, isHub) {
		return errNoRecords
	}
	objects := make(map[string]mirrored, len(all))
	for _, record := range all {
		objects[record.Name] = m.decode(record)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects = objects
	m.seen = versionNumber(version)
	if _, founding := founder(m.local.Snapshot()); founding {
		// A hub that woke up as the founder again would put its old records over all that it had granted since.
		return m.editLocked(Durable, m.rebuildLocked)
	}
	return m.editLocked(Deferred, m.rebuildLocked)
}

// Changed implements kube.RecordFollower.
func (m *mirror) Changed(record *kube.HubRecord, deleted bool) {
	var is mirrored
	if !deleted {
		is = m.decode(record)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.objects[record.Name]
	if deleted {
		delete(m.objects, record.Name)
	} else {
		m.objects[record.Name] = is
	}
	m.seen = versionNumber(record.ResourceVersion)

	// A deferred change is only in memory, and fails only once the database is closed.
	_ = m.editLocked(Deferred, func(records registry.Records) registry.Records {
		if len(m.losers) == 0 {
			if next, added := is.addTo(was.removeFrom(records)); added {
				return next
			}
		}
		return m.rebuildLocked(records)
	})
}

// rebuildLocked returns the records that the objects hold, and notes the losers. A loser's own younger rival loses too.
// That way all hubs pick the same winners, in whichever order they have learned of the objects.
func (m *mirror) rebuildLocked(records registry.Records) registry.Records {
	for _, table := range m.tables {
		table.Clear(&records)
	}
	records, _ = records.Index() // Empty records cannot be wrong.
	hadCursor := records.Cursor.IsValid()

	m.losers = nil
	oldestFirst := func(a, b string) int { return cmp.Compare(m.objects[a].Born, m.objects[b].Born) }
	for _, name := range slices.SortedFunc(maps.Keys(m.objects), oldestFirst) {
		object := m.objects[name]
		holder := object.holder()
		if holder != nil && (records.HasRival(holder) || m.rivalsALoserLocked(holder)) {
			m.losers = append(m.losers, name)
			continue
		}
		records, _ = object.addTo(records)
		if holder != nil && !hadCursor {
			records.Cursor = holder.At()
		}
	}
	return records
}

func (m *mirror) rivalsALoserLocked(holder registry.Holder) bool {
	return slices.ContainsFunc(m.losers, func(loser string) bool {
		return registry.Conflict(m.objects[loser].holder(), holder)
	})
}

// editLocked changes the local store, which wakes all who wait for a change.
func (m *mirror) editLocked(durability Durability, change func(registry.Records) registry.Records) error {
	_, err := Update(context.Background(), m.local, durability, func(r registry.Records) (registry.Records, error) {
		return change(r), nil
	})
	return err
}

// wakeLocked moves the revision on, and leaves the records as they are.
func (m *mirror) wakeLocked() {
	_ = m.editLocked(Deferred, func(r registry.Records) registry.Records { return r }) // Only a closed database fails.
}

// awaitVersion returns once all changes up to this resource version have arrived.
func (m *mirror) awaitVersion(ctx context.Context, version string) error {
	return m.await(ctx, func() bool { return m.seen >= versionNumber(version) })
}

// awaitChangeOf returns once an object no longer has this resource version.
func (m *mirror) awaitChangeOf(ctx context.Context, name, version string) error {
	return m.await(ctx, func() bool { return m.objects[name].version != version })
}

// await calls done under mu.
func (m *mirror) await(ctx context.Context, done func() bool) error {
	for {
		m.mu.Lock()
		finished := done()
		changed := Changed(m.local)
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

func (m *mirror) object(name string) (object mirrored, loses bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[name], slices.Contains(m.losers, name)
}
