package removal

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/controller"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/registry/departure"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
)

// others stands for the link, and for the controllers of tokens and labels.
type others struct {
	linkErr error
	calls   []string
}

func (o *others) Await(context.Context) error { return o.linkErr }

func (o *others) Revoke(context.Context, registry.Lease) error {
	o.calls = append(o.calls, "revoke")
	return nil
}

func (o *others) Save(context.Context, registry.Lease, *kube.Node) error {
	o.calls = append(o.calls, "save")
	return nil
}

// slowNodes answers each Get after a second.
type slowNodes struct {
	*hubfake.Cluster
}

func (s slowNodes) Get(ctx context.Context, name string) (*kube.Node, error) {
	time.Sleep(time.Second)
	return s.Cluster.Get(ctx, name)
}

type fixture struct {
	*Controller
	lease   registry.Lease
	records hubfake.Store
	cluster hubfake.Cluster
	hubs    hubfake.Hubs
	others  others
	metrics hubfake.Metrics
}

// newFixture has one lease that is leaving, with its Node.
func newFixture(t *testing.T) *fixture {
	f := &fixture{lease: hubfake.Lease("a", 2)}
	f.records = hubfake.NewStore(t, f.lease)
	f.records.StartRemoval(f.lease, registry.ByOperator)
	f.cluster.Put(hubfake.NodeOf(f.lease))
	f.Controller = &Controller{
		Store:   f.records,
		Tracker: &members.Tracker{},
		Link:    &f.others,
		Cache:   &f.cluster,
		Nodes:   &f.cluster,
		Tokens:  &f.others,
		Labels:  &f.others,
		Leader:  &f.hubs,
		Metrics: &f.metrics,
		Log:     hubfake.Quiet(),
	}
	return f
}

func (f *fixture) holdsAddress() bool { return f.records.Snapshot().HasAddress(f.lease.Address) }

func TestARemovalLeavesNothingAndCallersShareIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Nodes = slowNodes{Cluster: &f.cluster}
		assert.Equal(t, []error{nil, nil}, f.Finish(t.Context(), f.lease, f.lease))
		assert.Equal(t, []error{nil}, f.Finish(t.Context(), f.lease))
		assert.Equal(t, []string{"delete a", "delete-password a", "event a"}, f.cluster.Writes())
		assert.Equal(t, []string{"save", "revoke"}, f.others.calls)
		assert.Equal(t, []registry.Cause{registry.ByOperator}, f.metrics.Removals())
		assert.False(t, f.holdsAddress())
	})
}

func TestAnotherMachinesNodeKeepsItsPlaceAndItsPassword(t *testing.T) {
	f := newFixture(t)
	f.cluster.Put(kube.Node{Name: "a", UID: "theirs"})
	require.NoError(t, f.Finish(t.Context(), f.lease)[0])
	assert.Equal(t, []string{"event a"}, f.cluster.Writes())
	assert.False(t, f.holdsAddress())
}

func TestALeaseWhosePeerCannotBeRemovedKeepsItsAddress(t *testing.T) {
	f := newFixture(t)
	f.others.linkErr = errors.New("no link")
	require.ErrorIs(t, f.Finish(t.Context(), f.lease)[0], f.others.linkErr)
	assert.Empty(t, f.cluster.Writes())
	assert.True(t, f.holdsAddress())
}

func TestTheLeaderFinishesARemovalOnceTheAPIIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.cluster.SetDown(true)
		f.hubs.SetLeads(false)
		require.ErrorIs(t, f.Finish(t.Context(), f.lease)[0], hubfake.ErrDown)
		f.cluster.SetDown(false)
		hubfake.Start(t, f.Run)
		hubfake.Pass(time.Minute)
		assert.True(t, f.holdsAddress())

		f.hubs.SetLeads(true)
		hubfake.Pass(controller.Period)
		assert.False(t, f.holdsAddress())
	})
}

func TestARemovalThatAnotherHubHasFinishedLeavesTheNextLeaseAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Nodes = slowNodes{Cluster: &f.cluster}
		time.AfterFunc(time.Millisecond, func() {
			again := f.lease.With(func(l *registry.Lease) { l.TokenID = "another" })
			f.records.Edit(func(r registry.Records) registry.Records {
				return departure.Finish(r, f.lease.Key, time.Time{}, time.Now()).Grant(again)
			})
		})
		require.NoError(t, f.Finish(t.Context(), f.lease)[0])
		assert.Empty(t, f.cluster.Writes())
		assert.Empty(t, f.metrics.Removals())
		assert.True(t, f.holdsAddress())
	})
}
