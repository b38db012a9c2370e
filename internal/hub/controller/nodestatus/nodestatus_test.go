package nodestatus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

type fixture struct {
	*Controller
	lease   registry.Lease
	records hubfake.Store
	cluster hubfake.Cluster
	hubs    hubfake.Hubs
	metrics hubfake.Metrics
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{lease: hubfake.Lease("a", 2)}
	f.lease.Enrolled = time.Now()
	f.records = hubfake.NewStore(t, f.lease)
	f.Controller = &Controller{
		Store:   f.records,
		Tracker: &members.Tracker{},
		Cache:   &f.cluster,
		Nodes:   &f.cluster,
		Leader:  &f.hubs,
		Metrics: &f.metrics,
		Log:     hubfake.Quiet(),
	}
	return f
}

func (f *fixture) putNode(uid string, ready bool) {
	node := hubfake.NodeOf(f.lease)
	node.UID = uid
	node.Ready = ready
	f.cluster.Put(node)
}

func TestALeaseFollowsItsNodeAtOnceAndItsJoinIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		hubfake.Start(t, f.Run)
		for _, c := range []struct {
			ready bool
			want  registry.State
		}{
			{ready: false, want: registry.Joining},
			{ready: true, want: registry.Ready},
			{ready: false, want: registry.NotReady},
			{ready: true, want: registry.Ready},
		} {
			hubfake.Pass(time.Second)
			f.putNode("uid", c.ready)
			synctest.Wait()
			assert.Equal(t, c.want, f.records.Current(f.lease).State)
		}
		_, _, err := f.RefreshCaller(t.Context(), f.records.Current(f.lease))
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{2 * time.Second}, f.metrics.Joins())
	})
}

func TestOnlyTheLeaderRecordsUnaskedAndNeverWithoutTheAPI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.hubs.SetLeads(false)
		f.putNode("uid", true)
		hubfake.Start(t, f.Run)
		hubfake.Pass(time.Minute)
		assert.Equal(t, registry.Joining, f.records.Current(f.lease).State)

		f.cluster.SetDown(true)
		f.hubs.SetLeads(true)
		hubfake.Pass(time.Minute)
		assert.Equal(t, registry.Joining, f.records.Current(f.lease).State)
		_, _, err := f.Refresh(t.Context(), f.lease)
		require.ErrorIs(t, err, hubfake.ErrDown)

		f.cluster.SetDown(false)
		hubfake.Pass(controller.Period)
		assert.Equal(t, registry.Ready, f.records.Current(f.lease).State)
	})
}

func TestANodeThatIsMadeAgainIsTheLeasesOnlyIfItsMachineIsAlive(t *testing.T) {
	f := newFixture(t)
	f.records.Amend(f.lease, func(l *registry.Lease) { l.NodeUID = "first" })
	f.putNode("second", true)
	lease, _, err := f.Refresh(t.Context(), f.records.Current(f.lease))
	require.NoError(t, err)
	assert.Equal(t, "first", lease.NodeUID)
	lease, _, err = f.RefreshCaller(t.Context(), lease)
	require.NoError(t, err)
	assert.Equal(t, "second", lease.NodeUID)
}
