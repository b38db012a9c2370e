package lifecycle

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// group begins to wait at one of the calls, or with 0 never.
type group struct {
	waitsAt int32
	calls   atomic.Int32
}

func (*group) Covers(id k3sinstall.ProviderID) bool { return strings.Contains(string(id), "/i-") }

func (g *group) Release(context.Context, k3sinstall.ProviderID) (bool, error) {
	return g.calls.Add(1) == g.waitsAt, nil
}

func terminating(name string, number int, providerID string) registry.Lease {
	lease := hubfake.Lease(name, number)
	lease.ProviderID = providerID
	lease.Notice = protocol.Terminate
	return lease
}

func start(t *testing.T, fleet Fleet, holders ...registry.Holder) *Controller {
	c := New(hubfake.NewStore(t, holders...), fleet, hubfake.Quiet())
	hubfake.Start(t, c.Run)
	return c
}

func TestADrainedInstanceIsReleasedOnceItsGroupWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := terminating("a", 2, "aws:///z/i-1")
		fleet := &group{waitsAt: 3}
		c := start(t, fleet, lease)
		c.NoteDrain(lease, false)
		hubfake.Pass(time.Minute)
		assert.Zero(t, fleet.calls.Load())

		for range 5 { // The worker repeats its notice.
			c.NoteDrain(lease, true)
			hubfake.Pass(time.Minute)
		}
		assert.EqualValues(t, 3, fleet.calls.Load())
	})
}

func TestTheHubStopsAskingWhenTheNoticeIsLiftedOrTheTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := terminating("a", 2, "aws:///z/i-1")
		fleet := &group{}
		c := start(t, fleet, lease)
		c.NoteDrain(lease, true)
		synctest.Wait()
		c.NoteDrain(lease.With(func(l *registry.Lease) { l.Notice = "" }), true)
		hubfake.Pass(time.Hour)
		assert.EqualValues(t, 1, fleet.calls.Load())

		c.NoteDrain(lease, true)
		hubfake.Pass(releaseLimit)
		calls := fleet.calls.Load()
		assert.Greater(t, calls, int32(5))
		hubfake.Pass(time.Hour)
		assert.Equal(t, calls, fleet.calls.Load())
	})
}

func TestNoInstanceIsReleasedForAnotherMachineOrForADown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		genuine := terminating("genuine", 2, "aws:///z/i-1")
		genuine.Role = "role"
		genuine.Notice = protocol.Down
		impostor := terminating("impostor", 3, "aws:///z/i-1")
		home := terminating("home", 4, "aws:///external/home")
		fleet := &group{}
		c := start(t, fleet, genuine, impostor, home)
		for _, lease := range []registry.Lease{genuine, impostor, home} {
			c.NoteDrain(lease, true)
		}
		hubfake.Pass(time.Minute)
		assert.Zero(t, fleet.calls.Load())
	})
}
