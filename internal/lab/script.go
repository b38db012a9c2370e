package lab

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Script is a T for work outside a test function: the demo, and what a whole suite shares.
type Script struct {
	mu       sync.Mutex
	cleanups []func()
	failed   atomic.Bool
}

// RunScript calls work, cleans up after it, and returns 0 if nothing failed.
func RunScript(work func(*Script)) int {
	s := &Script{}
	s.Do(func() { work(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.Do(cleanup)
	}
	if s.Failed() {
		return 1
	}
	return 0
}

// Do runs work on a goroutine of its own, so that FailNow ends only work, and not the caller.
func (*Script) Do(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// Helper implements T.
func (*Script) Helper() {}

// Logf implements T.
func (*Script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Errorf implements T.
func (s *Script) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

// FailNow implements T.
func (s *Script) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

// Failed implements T.
func (s *Script) Failed() bool { return s.failed.Load() }

// Cleanup implements T.
func (s *Script) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}
