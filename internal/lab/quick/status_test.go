package quick

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

// hubStatus runs `wgjoin status` or `wgjoin hub status`, and checks that the exit code fits the result.
func (s *site) hubStatus(command ...string) report.HubStatus {
	p := s.Run(slices.Concat([]string{"wgjoin"}, command, []string{"-o", "json"})...)
	var status report.HubStatus
	require.NoError(s.t, json.Unmarshal([]byte(p.Stdout()), &status), p.Output())
	assert.Equal(s.t, status.Healthy, p.Wait() == 0)
	return status
}

func TestStatusAndWatchShowTheHubAsItChanges(t *testing.T) {
	s := newSite(t, "--metrics-on-tunnel")
	watch := s.Start("wgjoin", "hub", "nodes", "--watch", "-o", "json")
	ec2 := s.await(s.launch(1))
	watch.Await(`"state":"ready"`)
	s.backUp()

	status := s.hubStatus("status")
	require.True(t, status.Healthy, "%v", status.Problems)
	assert.Equal(t, s.hubStatus("hub", "status").Nodes, status.Nodes)
	assert.Equal(t, 1, status.Nodes[report.Ready])
	assert.Equal(t, "devel", status.WGJoinVersion)
	assert.Equal(t, standin.Version, status.K3sVersion)
	assert.Equal(t, report.Usage{Used: 2, Total: 256}, status.PodRanges)
	assert.False(t, status.LastBackup.WithK3s)
	assert.WithinDuration(t, time.Now(), status.LastBackup.Made, time.Hour)
	assert.WithinDuration(t, time.Now().AddDate(1, 0, 0), status.ServerCertificate, 48*time.Hour)
	assert.Contains(t, s.Must("wgjoin", "status", "-o", "json"), `"agent-running": false`)
	assert.Less(t, strings.Count(s.Must("wgjoin", "status"), "\n"), 24)

	assert.True(t, ec2.Reaches(lab.TunnelAddress+":9852"))
	assert.False(t, s.outside.Reaches(lab.ServerAddress+":9852"))
	assert.Contains(t, s.metrics(), "wgjoin_hub_stale 0")

	mend := s.Set(standin.APIDown)
	lab.Eventually(t, "the metrics say so", func() bool { return strings.Contains(s.metrics(), "wgjoin_hub_stale 1") })
	assert.Contains(t, s.Run("wgjoin", "hub", "status").Stdout(), "the Kubernetes API does not answer")
	mend()

	s.Must("wgjoin", "hub", "remove", ec2.name)
	watch.Await(`"state":"gone"`)
	assert.Zero(t, watch.Stop(syscall.SIGINT))
	lines := strings.Split(strings.TrimSpace(watch.Stdout()), "\n")
	assert.Equal(t, lines, slices.Compact(slices.Clone(lines)), "only changes are printed")

	details := s.Must("wgjoin", "hub", "nodes", ec2.name)
	for _, fact := range []string{"gone", "us-east-2a", "  preflight", "devel", standin.Version, lab.Role} {
		assert.Contains(t, details, fact)
	}

	s.Service.Stop(syscall.SIGTERM)
	assert.Contains(t, s.hubStatus("hub", "status").Problems[0].What, "the hub does not run")
}

func TestMetricsCountWhatHappenedAndStayOnLoopback(t *testing.T) {
	s := newSite(t)
	s.await(s.launch(1))
	stranger := s.outside.NewCaller(s.invite("--ttl=1ns"), "stranger")
	_, err := stranger.Ask()
	require.Error(t, err)
	granted(t, s.outside.NewCaller(s.invite(), "old"))
	s.Must("wgjoin", "hub", "remove", "old")
	s.awaitRecorded(1)

	text := s.metrics()
	for _, sample := range []string{
		`nodes{state="ready"} 1`, `nodes{state="not-ready"} 0`,
		`pool_addresses{state="leased"} 1`, `pool_addresses{state="free"} 65532`,
		`joins_total{reason="role"} 1`, `joins_total{reason="invite"} 1`,
		`refusals_total{reason="bad-invite"} 1`, `removals_total{reason="operator"} 1`,
		`join_duration_seconds_bucket{le="900"} 1`, `join_duration_seconds_count 1`,
	} {
		assert.Contains(t, text, "\nwgjoin_hub_"+sample+"\n")
	}
	assert.Regexp(t, `\nwgjoin_hub_handshake_age_seconds\{node="i-0+1"\} \d+\n`, text)
	const exposition = `^((# HELP \w+ .+|# TYPE \w+ (gauge|counter|histogram)|\w+(\{\w+="[^"]+"\})? [\d.e+-]+)\n)+$`
	assert.Regexp(t, exposition, text)
	assert.False(t, s.outside.Reaches(lab.ServerAddress+":9852"))
}
