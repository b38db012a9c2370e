package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPausesDoubleUpToTheLimitAndAreShortenedByUpToHalf(t *testing.T) {
	backoff := Backoff{First: time.Second, Max: 5 * time.Second}
	firstPauses := map[time.Duration]bool{}
	for range 100 {
		for i, full := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, backoff.Max, backoff.Max} {
			pause := backoff.Next()
			require.LessOrEqual(t, pause, full)
			require.GreaterOrEqual(t, pause, full/2)
			if i == 0 {
				firstPauses[pause] = true
			}
		}
		backoff.Reset()
	}
	assert.Greater(t, len(firstPauses), 50, "machines that start together drift apart")
}

func TestASleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()

		assert.True(t, Sleep(ctx, time.Second))
		assert.False(t, Sleep(ctx, time.Hour))
		assert.False(t, Sleep(ctx, 0))
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestUntilReturnsTheResultOfTheAttemptThatIsDone(t *testing.T) {
	for _, result := range []error{nil, errors.New("refused")} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			backoff := Backoff{First: time.Second, Max: time.Second}
			err := backoff.Until(t.Context(), func() (bool, error) {
				attempts++
				if attempts < 3 {
					return false, errors.New("not yet")
				}
				return true, result
			})
			assert.Equal(t, result, err)
			assert.Equal(t, 3, attempts)
		})
	}
}

func TestAtItsDeadlineUntilNamesTheLastRealCause(t *testing.T) {
	refused := errors.New("connection refused")
	interrupted := errors.New("interrupted")
	tests := map[string]struct {
		// first is the result of the first attempt. Every other attempt lasts until the deadline.
		first error
		want  error
	}{
		"an earlier attempt has failed":    {first: refused, want: refused},
		"an earlier attempt gave no error": {want: interrupted},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			attempts := 0
			backoff := Backoff{First: time.Second, Max: time.Second}
			err := backoff.Until(ctx, func() (bool, error) {
				attempts++
				if attempts == 1 {
					return false, test.first
				}
				<-ctx.Done()
				return false, interrupted
			})
			assert.Equal(t, test.want, err, name)
		})
	}
}

func TestUntilNeverTakesItsDeadlineForSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		backoff := Backoff{First: time.Second, Max: time.Second}
		require.ErrorIs(t, backoff.Until(ctx, func() (bool, error) { return false, nil }), context.DeadlineExceeded)
	})
}
