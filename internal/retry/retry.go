// Package retry spaces repeated attempts, and races attempts at several candidates.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff gives pauses that double from First to Max. Each is shortened by up
// to half at random, so that machines which started together drift apart.
type Backoff struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last - rand.N(b.last/2+1)
}

// Reset starts over from First.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next pause. It returns false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep waits for the time of pause. It returns false if ctx ended first.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Until calls try until it reports done or ctx ends. When ctx ends, it returns
// the error of the last attempt that ran its course, since that names the
// cause, where an interrupted attempt would only say "deadline exceeded".
func (b *Backoff) Until(ctx context.Context, try func() (done bool, err error)) error {
	var last error
	for {
		done, err := try()
		if done {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !b.Wait(ctx) {
			break
		}
	}

	if last == nil {
		return ctx.Err()
	}
	return last
}
