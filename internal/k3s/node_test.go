package k3s

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/wgjoin/wgjoin/internal/kube"
)

func TestANodeIsReadyOnlyInThisBootAndAtOurAddress(t *testing.T) {
	address := netip.MustParseAddr("10.207.0.2")
	here := []netip.Addr{address}
	require.NoError(t, CheckNode(&kube.Node{Ready: true, Addresses: here}, address))
	for want, node := range map[string]kube.Node{
		"since this machine booted": {Ready: true, Addresses: here, BootID: "earlier"},
		"is not Ready\n  no CNI":    {Addresses: here, Reason: "no CNI"},
		"tainted as uninitialized":  {Ready: true, Addresses: here, Uninitialized: true},
		"not 10.207.0.2":            {Ready: true, Addresses: []netip.Addr{address.Next()}},
	} {
		require.ErrorContains(t, CheckNode(&node, address), want)
	}
}

func TestANodeNameMustAlsoFitInALabel(t *testing.T) {
	for _, name := range []string{"i-0abc", "a.b", strings.Repeat("a", 63)} {
		require.NoError(t, CheckNodeName(name))
	}
	for _, name := range []string{"", "Upper", "a_b", "a-", strings.Repeat("a", 64)} {
		require.ErrorContains(t, CheckNodeName(name), "is not a node name")
	}
}

func TestOnlyWhatNoProgramWouldSetAgainCountsAsSetByPeople(t *testing.T) {
	own := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}
	all := kube.LabelsAndTaints{
		Labels: map[string]string{
			"team":                             "a",
			"kubernetes.io/arch":               "arm64",
			"k3s.io/hostname":                  "w1",
			"node.kubernetes.io/instance-type": "t4g.small",
		},
		Taints:   []corev1.Taint{{Key: "node.kubernetes.io/unreachable"}, own, {Key: "ToBeDeletedByClusterAutoscaler"}},
		Cordoned: true,
	}

	want := kube.LabelsAndTaints{Labels: map[string]string{"team": "a"}, Taints: []corev1.Taint{own}, Cordoned: true}
	assert.Equal(t, want, SetByOperator(&kube.Node{}, all))
	assert.False(t, SetByOperator(&kube.Node{Drained: true}, all).Cordoned)
	assert.Len(t, all.Labels, 4, "the argument is not changed")
}
