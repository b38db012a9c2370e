package retry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// headStart is how long one candidate gets before the next is tried beside it.
const headStart = 750 * time.Millisecond

// Race tries the candidates in order, and returns the first result that any of them gives, or else the first
// candidate's error. The next try begins when the last has failed or has had its head start. There must be a candidate.
// A result that comes too late goes to discard, unless discard is nil. Race returns only once every try has.
func Race[Candidate, Result any](ctx context.Context, candidates []Candidate,
	try func(context.Context, Candidate) (Result, error), discard func(Result)) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var winner atomic.Pointer[Result]
	failures := make([]error, len(candidates))
	run := func(i int) {
		result, err := try(ctx, candidates[i])
		switch {
		case err != nil:
			failures[i] = err
		case winner.CompareAndSwap(nil, &result):
			cancel()
		case discard != nil:
			discard(result)
		}
	}

	var running sync.WaitGroup
	for i := range candidates {
		ended := make(chan struct{})
		running.Go(func() {
			defer close(ended)
			run(i)
		})
		select {
		case <-ended:
		case <-time.After(headStart):
		}
		if ctx.Err() != nil { // Either there is a winner, or the caller has given up.
			break
		}
	}
	running.Wait()

	if result := winner.Load(); result != nil {
		return *result, nil
	}
	var zero Result
	return zero, failures[0]
}
