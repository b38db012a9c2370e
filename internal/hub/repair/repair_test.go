package repair

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/hub/server"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestAJournalOfFormat1OpensWhole(t *testing.T) {
	path := "../../../testdata/format-1" + journalPath("vps")
	saved, _, err := readJournal(path)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, path), saved)
}

func TestRepair(t *testing.T) {
	const (
		madeUp   = "aws:///external/vps"
		instance = "aws:///us-east-2a/i-0123456789abcdef0"
		setFlag  = "write /etc/rancher/k3s/config.yaml.d/50-wgjoin.yaml"
		restart  = "restart k3s, and see the Node turn Ready"
	)
	withFlag := func(s *server.Server) {
		flag := k3s.Flag{Name: k3s.FlagKubeletArg, Value: "provider-id=" + instance}
		s.K3s.Flags = []k3s.Setting{{Flag: flag, File: "k3s.service"}}
	}
	tests := []struct {
		name    string
		given   func(*server.Server)
		node    string
		labels  map[string]string
		has     string
		asked   string
		refusal string
		// changes are parts of those between the saving of the journal and its removal.
		changes []string
	}{
		{
			name: "makes up the server's ID", node: "vps", has: "k3s://vps",
			changes: []string{setFlag, "create Node vps again, with provider ID " + madeUp, restart},
		},
		{
			name: "takes the server's ID from its flag", given: withFlag, node: "vps", has: "k3s://vps",
			changes: []string{"create Node vps again, with provider ID " + instance, restart},
		},
		{
			name: "cannot restart k3s without systemd", given: func(s *server.Server) { s.Live = false }, node: "vps",
			changes: []string{setFlag, "create Node vps", "leave it to you to restart k3s"},
		},
		{
			name: "takes a worker's ID from the hub", node: "known",
			changes: []string{"known again, with provider ID " + instance, "leave it to you to run on known"},
		},
		{name: "has nothing to do for the right ID", node: "vps", has: madeUp},
		{
			name:    "does not go against a flag",
			given:   withFlag,
			node:    "vps",
			asked:   madeUp,
			refusal: "is another ID there",
		},
		{name: "invents no ID for a worker", node: "stranger", refusal: "cannot know the right ID"},
		{name: "checks the ID", node: "stranger", asked: "not one", refusal: "provider-id"},
		{
			name: "spares this etcd member", given: func(s *server.Server) { s.K3s.UsesEtcd = true }, node: "vps",
			refusal: "is an etcd member",
		},
		{
			name: "spares another etcd member", node: "second", asked: madeUp,
			labels: map[string]string{"node-role.kubernetes.io/etcd": "true"}, refusal: "is an etcd member",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := server.Server{Root: host.Root(t.TempDir()), Live: true}
			s.K3s.Config = k3sconfig.Config{NodeName: "vps", File: k3s.DefaultConfig}
			s.Hub.Records.Members = report.Members{{Name: "known", ProviderID: instance}}
			if test.given != nil {
				test.given(&s)
			}
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: test.node, Labels: test.labels},
				Spec:       corev1.NodeSpec{ProviderID: test.has},
			}

			p, err := planNewRepair(s, server.Options{Sink: progress.Discard}, node, test.asked)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			if test.changes == nil {
				assert.Empty(t, p.Changes)
				assert.Empty(t, p.Risks)
				return
			}

			journal := journalPath(test.node)
			want := append(append([]string{"save the Node in " + journal}, test.changes...), "remove "+journal)
			require.Len(t, p.Changes, len(want))
			for i, line := range plan.Lines(p.Changes) {
				assert.Contains(t, strings.ReplaceAll(line, string(s.Root), ""), want[i])
			}
			assert.Len(t, p.Risks, 1)
		})
	}
}
