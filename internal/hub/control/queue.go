package control

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

// queue is a work queue of leases, in which a caller can also take a lease's turn for a job of its own.
type queue struct {
	workqueue.TypedInterface[protocol.Fingerprint]
	// failure is the last error that nobody was waiting for.
	failure atomic.Pointer[error]

	mu   sync.Mutex
	jobs map[protocol.Fingerprint][]func()
}

func newQueue() *queue {
	return &queue{TypedInterface: workqueue.NewTyped[protocol.Fingerprint](), jobs: map[protocol.Fingerprint][]func(){}}
}

// inTurn runs job when no other work for key is under way, and waits for its result.
func inTurn[T any](ctx context.Context, q *queue, key protocol.Fingerprint, job func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	q.mu.Lock()
	q.jobs[key] = append(q.jobs[key], func() {
		var err error
		result, err = job()
		done <- err
	})
	q.mu.Unlock()
	q.Add(key)
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (q *queue) takeJobs(key protocol.Fingerprint) []func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	jobs := q.jobs[key]
	delete(q.jobs, key)
	return jobs
}

func (q *queue) work(ctx context.Context, workers int, reconcile func(protocol.Fingerprint) error) {
	context.AfterFunc(ctx, q.ShutDown)
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for key, stop := q.Get(); !stop; key, stop = q.Get() {
				for _, job := range q.takeJobs(key) {
					job()
				}
				if err := reconcile(key); err != nil { // The next round queues the lease again.
					q.failure.Store(&err)
				}
				q.Done(key)
			}
		})
	}
	group.Wait()
}
