package registry

import (
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// tree is a sorted map that never changes: with and without return a new one that shares all but one path with it.
// So a snapshot costs nothing, and a join costs the same in a cluster of any size. The zero value is empty.
type tree[K ~string, V any] struct {
	radix *iradix.Tree[V]
}

func (t tree[K, V]) orEmpty() *iradix.Tree[V] {
	if t.radix == nil {
		return iradix.New[V]()
	}
	return t.radix
}

func (t tree[K, V]) with(key K, value V) tree[K, V] {
	t.radix, _, _ = t.orEmpty().Insert([]byte(key), value)
	return t
}

func (t tree[K, V]) without(key K) tree[K, V] {
	t.radix, _, _ = t.orEmpty().Delete([]byte(key))
	return t
}

func (t tree[K, V]) get(key K) (V, bool) { return t.orEmpty().Get([]byte(key)) }

func (t tree[K, V]) has(key K) bool {
	_, found := t.get(key)
	return found
}

func (t tree[K, V]) len() int { return t.orEmpty().Len() }

func (t tree[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t.orEmpty().Root().Walk(func(key []byte, value V) (stop bool) {
			return !yield(K(key), value)
		})
	}
}
