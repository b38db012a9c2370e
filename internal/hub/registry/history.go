package registry

import (
	"slices"
	"time"
)

// MaxHistory bounds each kind of entry, so that a flood of refusals cannot push out the nodes that left.
const MaxHistory = 200

// History is the nodes that are gone or were refused, oldest first. Its methods leave it as it is.
type History []Member

// With returns the history with an entry that has ended now.
func (h History) With(entry Member, now time.Time) History {
	entry.Ended = now.UTC()
	next := append(slices.Clone(h), entry)

	count := 0
	for _, old := range next {
		if old.State == entry.State {
			count++
		}
	}
	if count <= MaxHistory {
		return next
	}
	oldest := slices.IndexFunc(next, func(old Member) bool { return old.State == entry.State })
	return slices.Delete(next, oldest, oldest+1)
}

// Refusal returns the last refusal of a name.
func (h History) Refusal(name string) (Member, bool) {
	if i := h.indexOfRefusal(name); i >= 0 {
		return h[i], true
	}
	return Member{}, false
}

// WithoutRefusal returns the history without the refusal of a name.
func (h History) WithoutRefusal(name string) History {
	if i := h.indexOfRefusal(name); i >= 0 {
		return slices.Concat(h[:i], h[i+1:])
	}
	return h
}

func (h History) indexOfRefusal(name string) int {
	return slices.IndexFunc(h, func(old Member) bool { return old.State == Refused && old.Name == name })
}
