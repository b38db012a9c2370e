package registry

import (
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
)

const (
	// hearingSpan is how long a hub goes on saying that it hears a member. The others read that at their own pace.
	hearingSpan = 10 * time.Second
	// touchLimit is how long a hub may say nothing new before it is out of touch.
	touchLimit = 20 * time.Second
)

// Word is what one of several hubs tells the others in each round.
type Word struct {
	// Serial is another each time, and Unheard has the addresses of the members that it does not hear.
	Serial  string
	Unheard map[netip.Addr]bool
	// age is how long the reader has watched it stay the same, so clocks need not agree.
	age time.Duration
}

// InTouch reports whether its hub has lately written to the cluster.
func (w Word) InTouch() bool { return w.age < touchLimit }

// Hearsay is the last Word of each other hub, by its address.
type Hearsay map[netip.Addr]Word

// After returns the hearsay once these words have been read, at the end of a round that was watched for this long.
// It has one for each hub of the records that serves workers, but for self.
func (h Hearsay) After(read Hearsay, r Records, self netip.Addr, watched time.Duration) Hearsay {
	next := Hearsay{}
	for _, hub := range r.Hubs.All() {
		if hub.Address == self || hub.State != "" {
			continue
		}
		word := read[hub.Address]
		if last, known := h[hub.Address]; known && last.Serial == word.Serial {
			word.age = last.age + watched
		}
		next[hub.Address] = word
	}
	return next
}

// Unheard reports whether this hub's own Word names the member.
func (v Liveness) Unheard() bool { return v.unheard >= hearingSpan }

// Among takes what the other hubs hear, once in each round and before After. A member is silent only if none does.
//
// A hub that is out of touch may go on hearing a member that can reach no other. So the silence of those that it last
// heard does not count, unless this hub itself has heard them since. Another's word will not do for that: a hub that
// has just started, or has just come back, takes every member for heard.
func (v Liveness) Among(l Lease, others Hearsay, watched time.Duration) Liveness {
	v.unheard += watched
	if v.Heard {
		v.unheard = 0
	}
	var lost, justLost bool
	v.sheltered, v.Elsewhere = v.sheltered && !v.Heard, false
	for _, word := range others {
		switch {
		case word.Unheard[l.Address]:
		case word.InTouch():
			v.Heard, v.Elsewhere = true, true
		default:
			lost, justLost = true, justLost || word.age < 2*touchLimit
		}
	}
	v.sheltered = justLost || lost && v.sheltered
	return v
}

// Unjudged is After for a hub that does not reap.
func (v Liveness) Unjudged(l Lease, watched time.Duration) Liveness {
	v = v.After(l, watched, Unreached).Told(l, cloud.Unknown)
	v.Silent, v.Unready = 0, 0
	return v
}
