package labels

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/wgjoin/wgjoin/internal/hub/controller/nodestatus"
	"github.com/wgjoin/wgjoin/internal/hub/members"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

type fixture struct {
	*Controller
	t       *testing.T
	lease   registry.Lease
	records hubfake.Store
	cluster hubfake.Cluster
}

// newFixture has a lease whose machine returns, after its last Node had labels, a taint and a cordon from people.
func newFixture(t *testing.T, cause registry.Cause) *fixture {
	f := &fixture{t: t, lease: hubfake.Lease("a", 2)}
	f.records = hubfake.NewStore(t, f.lease)
	f.Controller = &Controller{
		Store:  f.records,
		Cache:  &f.cluster,
		Nodes:  &f.cluster,
		Status: &nodestatus.Controller{Store: f.records, Tracker: &members.Tracker{}, Nodes: &f.cluster},
		Leader: &hubfake.Hubs{},
		Log:    hubfake.Quiet(),
	}
	old := f.register(kube.LabelsAndTaints{
		Labels:   map[string]string{"pool": "old", "team": "red", "kubernetes.io/hostname": "a"},
		Taints:   []corev1.Taint{kube.ParseTaint("theirs:NoSchedule")},
		Cordoned: true,
	})
	require.NoError(t, f.Save(t.Context(), f.lease.With(func(l *registry.Lease) { l.Cause = cause }), old))
	require.NoError(t, f.cluster.Delete(t.Context(), old.Name, old.UID))
	return f
}

func (f *fixture) register(labels kube.LabelsAndTaints) *kube.Node {
	node := hubfake.NodeOf(f.lease)
	f.cluster.Put(node)
	set := func(kube.LabelsAndTaints) kube.LabelsAndTaints { return labels }
	require.NoError(f.t, f.cluster.EditLabelsAndTaints(f.t.Context(), &node, set))
	return &node
}

func (f *fixture) labels() kube.LabelsAndTaints {
	labels, err := f.cluster.LabelsAndTaints(f.t.Context(), f.cluster.Node("a"))
	require.NoError(f.t, err)
	return labels
}

func TestAReapedNodeGetsWhatPeopleHadSetBackAndItsOwnValuesWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, registry.Reaped)
		hubfake.Start(t, f.Run)
		hubfake.Pass(time.Millisecond)
		f.register(kube.LabelsAndTaints{Labels: map[string]string{"pool": "new"}})
		hubfake.Pass(time.Second)
		assert.Equal(t, kube.LabelsAndTaints{
			Labels:   map[string]string{"pool": "new", "team": "red"},
			Taints:   []corev1.Taint{kube.ParseTaint("theirs:NoSchedule")},
			Cordoned: true,
		}, f.labels())
		assert.Zero(t, f.records.Snapshot().SavedLabels.Len())
	})
}

func TestNothingIsSavedForANodeThatLeftByItself(t *testing.T) {
	assert.Zero(t, newFixture(t, registry.SaidGoodbye).records.Snapshot().SavedLabels.Len())
}

func TestWhatANodeDropsStaysDroppedWheneverItsNodeComes(t *testing.T) {
	change := protocol.LabelChange{
		Drop: protocol.LabelsAndTaints{Labels: []string{"team=red"}, Taints: []string{"theirs:NoSchedule"}},
	}
	for name, nodeComesFirst := range map[string]bool{"before the change": true, "after it": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, registry.Reaped)
			if nodeComesFirst {
				f.register(kube.LabelsAndTaints{})
			}
			reply, err := f.Change(t.Context(), f.lease, change)
			require.NoError(t, err)
			if nodeComesFirst {
				assert.Equal(t, []string{"theirs:NoSchedule"}, reply.Foreign)
			} else {
				f.register(kube.LabelsAndTaints{})
			}

			require.NoError(t, f.pass(t.Context()))
			assert.Equal(t, map[string]string{"pool": "old"}, f.labels().Labels)
			assert.Len(t, f.labels().Taints, 1, "no node can shed a taint of the operator's")
		})
	}
}
