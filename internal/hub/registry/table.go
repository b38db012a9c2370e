package registry

import (
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// tree is a sorted map that never changes: with and without return a new one that shares all but one path with it.
// So a snapshot costs nothing, and a join costs the same in a cluster of any size. The zero value is empty.
type tree[K ~string, V any] struct{ radix *iradix.Tree[V] }

func (t tree[K, V]) root() *iradix.Tree[V] {
	if t.radix == nil {
		return iradix.New[V]()
	}
	return t.radix
}

func (t tree[K, V]) with(key K, value V) tree[K, V] {
	t.radix, _, _ = t.root().Insert([]byte(key), value)
	return t
}

func (t tree[K, V]) without(key K) tree[K, V] {
	t.radix, _, _ = t.root().Delete([]byte(key))
	return t
}

// Get returns the zero value for a key that is not there.
func (t tree[K, V]) Get(key K) (V, bool) { return t.root().Get([]byte(key)) }

// Has reports whether the key is there.
func (t tree[K, V]) Has(key K) bool {
	_, found := t.Get(key)
	return found
}

// Len counts the keys.
func (t tree[K, V]) Len() int { return t.root().Len() }

// All yields in the order of the keys.
func (t tree[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t.root().Root().Walk(func(key []byte, value V) (stop bool) { return !yield(K(key), value) })
	}
}

// Table holds one kind of record, and knows which of them a store has yet to write.
type Table[K ~string, V any] struct {
	tree[K, V]
	unsaved tree[K, bool]
}

// With returns a table that has this record.
func (t Table[K, V]) With(key K, value V) Table[K, V] {
	return Table[K, V]{t.with(key, value), t.unsaved.with(key, true)}
}

// Without returns a table that lacks it.
func (t Table[K, V]) Without(key K) Table[K, V] {
	if !t.Has(key) {
		return t
	}
	return Table[K, V]{t.without(key), t.unsaved.with(key, false)}
}

// Unsaved yields the key of each record that has changed since Saved, and whether it still exists.
func (t Table[K, V]) Unsaved() iter.Seq2[K, bool] { return t.unsaved.All() }

// Whole returns the table as it is for a store that has none of it yet.
func (t Table[K, V]) Whole() (whole Table[K, V]) {
	for key, value := range t.All() {
		whole = whole.With(key, value)
	}
	return whole
}

// Saved returns the table as it is once a store has written it.
func (t Table[K, V]) Saved() Table[K, V] { return Table[K, V]{tree: t.tree} }
