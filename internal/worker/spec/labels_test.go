package spec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestChangedLabelsAndTaintsStayPendingAndTheInstancesOwnDoNot(t *testing.T) {
	facts := Facts{Instance: onEC2}
	facts.Instance.Labels = []string{"zone=new"}
	facts.Machine.Env.Flags = flags(t, "--node-label=zone=old,tier=old,gone=1 --node-taint=spot=true:NoSchedule")
	s, err := Make(static(t, "node-label: [tier=new]"), facts)
	require.NoError(t, err)

	labels := s.NodeLabels()
	change := labels.Change(labels.Pending("--node-label=earlier=1"))
	assert.Equal(t, protocol.LabelChange{
		Set: protocol.LabelsAndTaints{Labels: []string{"tier=new"}},
		Drop: protocol.LabelsAndTaints{
			Labels: []string{"earlier=1", "gone=1"},
			Taints: []string{"spot=true:NoSchedule"},
		},
	}, change)
	assert.Equal(t, "kubectl label node n --overwrite tier=new earlier- gone-; "+
		"kubectl taint node n --overwrite spot=true:NoSchedule-", KubectlFor("n", change))
}

func TestAFirstJoinHasNoPendingLabels(t *testing.T) {
	s, err := Make(static(t, "node-label: [tier=new]"), Facts{Instance: onEC2})
	require.NoError(t, err)
	assert.Empty(t, s.NodeLabels().Pending(""))
}
