package lab

import (
	"time"

	"github.com/stretchr/testify/require"
)

// waitTimeout only ends a test that would otherwise hang. No test's result depends on the value.
const waitTimeout = 90 * time.Second

// Eventually waits until done holds, and fails the test if it never does.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	Within(t, waitTimeout, what, done)
}

// Within is Eventually for what is slow by nature, such as an emulated boot.
func Within(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	pause := 5 * time.Millisecond
	for !done() {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
		time.Sleep(pause)
		pause = min(2*pause, 200*time.Millisecond)
	}
}
