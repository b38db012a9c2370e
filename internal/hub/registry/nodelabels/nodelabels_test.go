package nodelabels

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/lab/hubfake"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestMain(m *testing.M) {
	sample.SeedProperties()
	m.Run()
}

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestANodeCanNeverChangeATaintThatWasThereBeforeItNamedIt(t *testing.T) {
	some := rapid.SliceOfN(rapid.SampledFrom([]string{
		"theirs=1:NoSchedule", "theirs=2:NoSchedule", "theirs:NoExecute", "own=1:NoSchedule", "own=2:NoSchedule",
	}), 0, 3)
	theirs := kube.ParseTaint("theirs=1:NoSchedule")
	rapid.Check(t, func(t *rapid.T) {
		lease := hubfake.Lease("a", 2)
		records := hubfake.Records(lease)
		have := kube.LabelsAndTaints{Taints: []corev1.Taint{theirs}}
		for range 4 {
			change := protocol.LabelChange{
				Set:  protocol.LabelsAndTaints{Taints: some.Draw(t, "set")},
				Drop: protocol.LabelsAndTaints{Taints: some.Draw(t, "drop")},
			}
			records = NoteChange(records, lease.Key, change, have, now)
			lease, _ = records.Leases.Get(lease.Key)
			have, _ = Apply(lease, have, change)
			require.Contains(t, have.Taints, theirs)
		}
	})
}

func TestSavedLabelsWaitForTheSameMachineAndForAMonth(t *testing.T) {
	invited := hubfake.Lease("a", 2)
	proven := invited.With(func(l *registry.Lease) { l.Role = "role" })
	newKey := func(l *registry.Lease) { l.Key = "new" }
	for name, c := range map[string]struct {
		left, came registry.Lease
		after      time.Duration
		gets       bool
	}{
		"by its key":                  {left: invited, came: invited, after: registry.ReturnWindow - 1, gets: true},
		"by its role, with a new key": {left: proven, came: proven.With(newKey), gets: true},
		"another with its name":       {left: invited, came: invited.With(newKey)},
		"an invitee, for an instance": {left: proven, came: invited.With(newKey)},
		"too late":                    {left: invited, came: invited, after: registry.ReturnWindow},
	} {
		table := Save(registry.SavedLabelsByName{}, c.left, kube.LabelsAndTaints{Cordoned: true}, now)
		labels, gets := Waiting(table, c.came, now.Add(c.after))
		assert.Equal(t, c.gets, gets, name)
		assert.Equal(t, c.gets, labels.Cordoned, name)
	}
}

func TestOnlyTheNewestSavedLabelsAreKept(t *testing.T) {
	var table registry.SavedLabelsByName
	for i := range maxSaved + 10 {
		lease := hubfake.Lease(fmt.Sprint(i), i)
		table = Save(table, lease, kube.LabelsAndTaints{Cordoned: true}, now.Add(time.Duration(i)))
	}
	assert.Equal(t, maxSaved, table.Len())
	assert.False(t, table.Has("9"))
}

func TestTaintsAreStoredAsKubernetesWritesThem(t *testing.T) {
	lease := hubfake.Lease("a", 2)
	labels := kube.LabelsAndTaints{
		Labels: map[string]string{"pool": "gpu"},
		Taints: []corev1.Taint{{Key: "k", Value: "v", Effect: "NoExecute", TimeAdded: &metav1.Time{Time: now}}},
	}
	table := Save(registry.SavedLabelsByName{}, lease, labels, now)
	const stored = `{"labels":{"pool":"gpu"},"key":"key-a","since":"2026-01-01T00:00:00Z",
		"taints":[{"key":"k","value":"v","effect":"NoExecute","timeAdded":"2026-01-01T00:00:00Z"}]}`
	sample.AssertWhole(t, []byte(stored), table.Values()[0])
	back, _ := Waiting(table, lease, now)
	assert.Equal(t, labels, back)
}
