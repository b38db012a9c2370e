package quick

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/systemd"
)

func (s *site) hubStatus(command ...string) (status report.HubStatus) {
	p := s.Run(slices.Concat([]string{"wgjoin"}, command, []string{"-o", "json"})...)
	require.NoError(s.t, json.Unmarshal([]byte(p.Stdout()), &status), p.Output())
	assert.Equal(s.t, status.Healthy, p.Wait() == 0)
	return status
}

func (s *site) awaitFailure(name string) (story report.NodeDetails) {
	lab.Eventually(s.t, "the hub has the verdict of "+name, func() bool {
		out := s.Run("wgjoin", "hub", "nodes", name, "-o", "json").Stdout()
		return json.Unmarshal([]byte(out), &story) == nil && story.LastJoin != nil && story.LastJoin.Failure != nil
	})
	return story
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
	assert.Equal(t, []any{1, "devel", standin.Version, report.Usage{Used: 2, Total: 256}, false},
		[]any{status.Nodes[report.Ready], status.WGJoinVersion, status.K3sVersion, status.PodRanges,
			status.LastBackup.WithK3s})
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
	story := s.Must("wgjoin", "hub", "nodes", ec2.name)
	for _, fact := range []string{"gone", "us-east-2a", "  preflight", "devel", standin.Version, lab.Role} {
		assert.Contains(t, story, fact)
	}
	s.Service.Stop(syscall.SIGTERM)
	assert.Contains(t, s.hubStatus("hub", "status").Problems[0].What, "the hub does not run")
}

func TestAWorkerWithATypoInItsUserDataTellsTheHub(t *testing.T) {
	s := newSite(t)
	good := s.Must("wgjoin", "hub", "user-data") + "\n"
	typos := []struct{ userData, says string }{
		{good + "  node-lables: [a=b]\n", "did you mean node-label?"},
		{good + "  node-taint: [oops]\n", "write a taint as"},
		{good + "\tnode-label: [a=b\n", "user data"},
		{strings.Replace(good, "hub-fingerprint", "hub-fingerprnt", 1), "did you mean hub-fingerprint?"},
		{strings.Replace(good, "wgjoin:", "wgjion:", 1), "not under a top-level wgjoin: key"},
	}
	for i, typo := range typos {
		id := fmt.Sprintf("i-%017x", i)
		host, _ := s.instance(id, typo.userData)
		host.Write(systemd.ServiceFile().Path, string(systemd.ServiceFile().Content))
		units := host.StartSystemd(func(string, []string) {})
		if i == 1 { // as user data in the form of a script does
			host.Start("wgjoin", "up")
		} else {
			require.NoError(t, units.Start(wgjoinUnit))
		}
		story := s.awaitFailure(id)
		assert.Contains(t, story.Error, typo.says)
		assert.Equal(t, []any{report.Refused, progress.Config, "us-east-2a"},
			[]any{story.State, story.Step, story.LastJoin.Zone})
	}
	assert.Empty(t, s.Leases())
	lab.AssertOnlyFailure(t, s.Diagnose("wgjoin", "doctor"), "joins", "i-00000000000000004")
	assert.Contains(t, s.metrics(), "wgjoin_hub_failing_joins 5")
}

func TestAJoinThatFailsInK3sBringsItsLogToTheHubWithNoSecret(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	m.Write("/usr/local/bin/journalctl", `#!/bin/sh
seq 100; . `+lab.InstallEnv+`
echo "starting with $K3S_TOKEN that is ${K3S_TOKEN##*:}"; printf 'long \033[2J%09000d\n'
echo flag provided but not defined
`)
	m.Must("chmod", "+x", "/usr/local/bin/journalctl")
	assert.Equal(t, 1, m.Run(m.upCommand("--k3s-arg=--no-such-flag")...).Wait())
	story := s.awaitFailure("home")
	assert.Equal(t, "k3s keeps exiting", story.Error)
	log := story.LastJoin.Log
	require.Len(t, log, protocol.MaxLogLines)
	assert.Equal(t, "starting with [redacted] that is [redacted]", log[len(log)-3])
	assert.Equal(t, "long  [2J"+strings.Repeat("0", protocol.MaxLogLine-9), log[len(log)-2])
	assert.Contains(t, s.Must("wgjoin", "hub", "nodes", "home"), "\n  flag provided but not defined")
	lab.AssertOnlyFailure(t, s.Diagnose("wgjoin", "doctor"), "joins", "(1 of 1): k3s keeps exiting")
}

func TestDoctorOnlyWarnsWhileK3sSettlesAndOfAnAddressBehindANAT(t *testing.T) {
	s := newSite(t)
	s.K3s.Await("k3s agent is up and running")
	warnings := func(h *lab.Host) (ids []report.CheckID) {
		for _, check := range h.Diagnose("wgjoin", "doctor").Checks {
			if check.Status == report.Warned {
				ids = append(ids, check.ID)
			}
		}
		return ids
	}
	flushProxy(s.Host) // as before kube-proxy has made its rules
	assert.Contains(t, warnings(s.Host), doctor.ServiceAddress)

	home := s.network.NewHost(t, "home")
	home.Must("wgjoin", "hub", "init", "--no-start", "--public-address=198.51.100.77")
	assert.Contains(t, warnings(home), doctor.PublicAddress)
}
