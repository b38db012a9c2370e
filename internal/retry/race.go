package retry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// stagger is how long one way to an answer gets before the next is tried beside it.
const stagger = 750 * time.Millisecond

// Race tries the ways in order, and returns the first result that any gives, or else the first way's error.
// There must be a way. Results that come too late go to discard, unless that is nil.
func Race[Way, Result any](ctx context.Context, ways []Way, try func(context.Context, Way) (Result, error),
	discard func(Result)) (none Result, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	var winner atomic.Pointer[Result]
	failures := make([]error, len(ways))
	for i := 0; i < len(ways) && (i == 0 || ctx.Err() == nil); i++ {
		ended := make(chan struct{})
		running.Go(func() {
			defer close(ended)
			result, err := try(ctx, ways[i])
			failures[i] = err
			if err == nil && winner.CompareAndSwap(nil, &result) {
				cancel()
			} else if err == nil && discard != nil {
				discard(result)
			}
		})
		select {
		case <-ended:
		case <-time.After(stagger):
		}
	}
	running.Wait()
	if winner.Load() == nil {
		return none, failures[0]
	}
	return *winner.Load(), nil
}
