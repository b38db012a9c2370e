package registry

import (
	"iter"
	"slices"
)

// maxJournal bounds the changes that a table remembers. A comparison that reaches further back reads every record.
const maxJournal = 64

// Table holds one kind of record, sorted by key. It never changes: With and Without return a new table. The zero value
// is empty.
type Table[K ~string, V any] struct {
	// rows has pointers, so that two tables show cheaply whether they share a record.
	rows    tree[K, *V]
	journal journal[K]
}

// journal has the keys of a table's latest changes, oldest first. Each pointer is unique, and so names its change.
type journal[K ~string] []*K

func (j journal[K]) followedBy(key K) journal[K] {
	kept := j[max(len(j)+1-maxJournal, 0):]
	return slices.Concat(kept, journal[K]{&key})
}

// since returns the keys that were written after the end of an older journal, if this one reaches back to that.
func (j journal[K]) since(old journal[K]) (keys []K, complete bool) {
	if len(old) == 0 {
		return nil, false
	}
	for _, change := range slices.Backward(j) {
		if change == old[len(old)-1] {
			return keys, true
		}
		keys = append(keys, *change)
	}
	return nil, false
}

// Get returns the zero value for a key that is not there.
func (t Table[K, V]) Get(key K) (V, bool) {
	if value, found := t.rows.get(key); found {
		return *value, true
	}
	var zero V
	return zero, false
}

// Has reports whether the key is there.
func (t Table[K, V]) Has(key K) bool { return t.rows.has(key) }

// Len counts the records.
func (t Table[K, V]) Len() int { return t.rows.len() }

// All yields the records in the order of their keys.
func (t Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, value := range t.rows.all() {
			if !yield(key, *value) {
				return
			}
		}
	}
}

// Keys returns the keys in their order.
func (t Table[K, V]) Keys() []K {
	var keys []K
	for key := range t.rows.all() {
		keys = append(keys, key)
	}
	return keys
}

// Values returns the records in the order of their keys.
func (t Table[K, V]) Values() []V {
	var values []V
	for _, value := range t.rows.all() {
		values = append(values, *value)
	}
	return values
}

// With returns a table that has this record.
func (t Table[K, V]) With(key K, value V) Table[K, V] {
	return Table[K, V]{rows: t.rows.with(key, &value), journal: t.journal.followedBy(key)}
}

// Without returns a table that lacks this key.
func (t Table[K, V]) Without(key K) Table[K, V] {
	if !t.Has(key) {
		return t
	}
	return Table[K, V]{rows: t.rows.without(key), journal: t.journal.followedBy(key)}
}

// ChangedSince returns, in order, the keys whose records were added, replaced or removed between old and t. It takes
// any two tables. If t was lately made from old, the cost depends on the changes, and not on the table's size.
func (t Table[K, V]) ChangedSince(old Table[K, V]) []K {
	keys, complete := t.journal.since(old.journal)
	if !complete {
		keys = slices.Concat(t.Keys(), old.Keys())
	}
	keys = slices.DeleteFunc(keys, func(key K) bool {
		was, _ := old.rows.get(key)
		is, _ := t.rows.get(key)
		return was == is
	})
	slices.Sort(keys)
	return slices.Compact(keys)
}
