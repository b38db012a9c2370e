package controller

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

func TestALoopRunsAtOnceAtEachPeriodAndOnceForABurstOfWakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var passes atomic.Int32
		var news broadcast.Signal
		pass := func(context.Context) error {
			passes.Add(1)
			return nil
		}
		hubfake.Start(t, Loop{Pass: pass, Wake: news.Next, Log: hubfake.Quiet()}.Run)
		hubfake.Pass(Period + time.Second)
		assert.EqualValues(t, 2, passes.Load())

		for range 10 {
			news.Send()
			hubfake.Pass(time.Millisecond)
		}
		assert.EqualValues(t, 3, passes.Load())
		hubfake.Pass(time.Second)
		assert.EqualValues(t, 4, passes.Load(), "the wakes during a pause are not lost")
	})
}

func TestALoopThatFailsWaitsItsPeriodAndWarnsOnce(t *testing.T) {
	var log strings.Builder
	synctest.Test(t, func(t *testing.T) {
		var passes atomic.Int32
		var news broadcast.Signal
		pass := func(context.Context) error {
			passes.Add(1)
			news.Send()
			return errors.New("no API")
		}
		loop := Loop{Pass: pass, Wake: news.Next, Warning: "cannot", Log: slog.New(slog.NewTextHandler(&log, nil))}
		hubfake.Start(t, loop.Run)
		hubfake.Pass(2 * Period)
		assert.EqualValues(t, 3, passes.Load())
	})
	assert.Equal(t, 1, strings.Count(log.String(), "no API"))
}

func TestSlowCallsRunSideBySideAndKeepTheirErrorsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("refused")
		began := time.Now()
		errs := ForEach([]error{nil, failure, nil}, func(result error) error {
			time.Sleep(time.Second)
			return result
		})
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, []error{nil, failure, nil}, errs)
		assert.Equal(t, failure, FirstError(errs))
	})
}
