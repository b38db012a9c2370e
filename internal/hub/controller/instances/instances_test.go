package instances

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const id = "aws:///z/i-1"

// fakeFleet gives these answers in turn. For cloud.Unknown, it does not answer at all.
type fakeFleet struct {
	answers []cloud.InstanceState
	calls   atomic.Int32
}

func (*fakeFleet) Covers(other k3sinstall.ProviderID) bool { return other == id }

func (f *fakeFleet) States(ctx context.Context, _ []k3sinstall.ProviderID) (cloud.States, error) {
	answer := f.answers[f.calls.Add(1)-1]
	if answer == cloud.Unknown {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return cloud.States{id: answer}, nil
}

func start(t *testing.T, fleet Fleet) (*Controller, registry.Lease) {
	c := New(fleet, hubfake.Quiet())
	hubfake.Start(t, c.Run)
	return c, registry.Lease{Member: registry.Member{ProviderID: id}}
}

func TestTheCloudIsAskedOnlyAboutItsOwnAndNotInEveryRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := &fakeFleet{answers: []cloud.InstanceState{cloud.Running, cloud.Terminated}}
		c, lease := start(t, fleet)
		c.Ask([]registry.Lease{hubfake.Lease("home", 2)})
		hubfake.Pass(time.Minute)
		assert.Zero(t, fleet.calls.Load())

		for range 2 {
			c.Ask([]registry.Lease{lease})
			hubfake.Pass(askEvery / 2)
			assert.Equal(t, cloud.Running, c.StateOf(lease))
		}
		terminated := c.Terminated()
		c.Ask([]registry.Lease{lease})
		<-terminated
		assert.Equal(t, cloud.Terminated, c.StateOf(lease))

		c.Ask(nil)
		synctest.Wait()
		assert.Equal(t, cloud.Unknown, c.StateOf(lease))
	})
}

func TestACloudThatHangsHoldsNoRoundUpAndItsLastAnswerLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, lease := start(t, &fakeFleet{answers: []cloud.InstanceState{cloud.Running, cloud.Unknown}})
		c.Ask([]registry.Lease{lease})
		hubfake.Pass(askEvery)

		began := time.Now()
		for range 3 {
			c.Ask([]registry.Lease{lease})
			synctest.Wait()
		}
		assert.Zero(t, time.Since(began))
		assert.Equal(t, cloud.Running, c.StateOf(lease))
		hubfake.Pass(askLimit)
		assert.Equal(t, cloud.Unknown, c.StateOf(lease))
	})
}
