package quick

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/systemd"
)

// awaitFailure waits until the hub has a node's report of a join that has failed.
func (s *site) awaitFailure(name string) report.NodeDetails {
	var details report.NodeDetails
	lab.Eventually(s.t, "the hub has the failed join of "+name, func() bool {
		out := s.Run("wgjoin", "hub", "nodes", name, "-o", "json").Stdout()
		if err := json.Unmarshal([]byte(out), &details); err != nil {
			return false
		}
		return details.LastJoin != nil && details.LastJoin.Failure != nil
	})
	return details
}

func TestAWorkerWithATypoInItsUserDataTellsTheHub(t *testing.T) {
	s := newSite(t)
	good := s.Must("wgjoin", "hub", "user-data") + "\n"
	typos := []struct {
		userData string
		says     string
		// byUp starts the service with `wgjoin up`, as user data in the form of a script does.
		byUp bool
	}{
		{userData: good + "  node-lables: [a=b]\n", says: "did you mean node-label?"},
		{userData: good + "  node-taint: [oops]\n", says: "write a taint as", byUp: true},
		{userData: good + "\tnode-label: [a=b\n", says: "user data"},
		{
			userData: strings.Replace(good, "hub-fingerprint", "hub-fingerprnt", 1),
			says:     "did you mean hub-fingerprint?",
		},
		{userData: strings.Replace(good, "wgjoin:", "wgjion:", 1), says: "not under a top-level wgjoin: key"},
	}
	for i, typo := range typos {
		id := numberedInstance(i)
		host, _ := s.instance(id, typo.userData)
		host.Write(systemd.ServiceFile().Path, string(systemd.ServiceFile().Content))
		units := host.StartSystemd(func(string, []string) {})
		if typo.byUp {
			host.Start("wgjoin", "up")
		} else {
			require.NoError(t, units.Start(wgjoinUnit))
		}

		details := s.awaitFailure(id)
		assert.Contains(t, details.Error, typo.says)
		assert.Equal(t, report.Refused, details.State)
		assert.Equal(t, progress.Config, details.Step)
		assert.Equal(t, "us-east-2a", details.LastJoin.Zone)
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

	details := s.awaitFailure("home")
	assert.Equal(t, "k3s keeps exiting", details.Error)
	log := details.LastJoin.Log
	require.Len(t, log, protocol.MaxLogLines)
	assert.Equal(t, "starting with [redacted] that is [redacted]", log[len(log)-3])
	assert.Equal(t, "long  [2J"+strings.Repeat("0", protocol.MaxLogLine-9), log[len(log)-2])
	assert.Contains(t, s.Must("wgjoin", "hub", "nodes", "home"), "\n  flag provided but not defined")
	lab.AssertOnlyFailure(t, s.Diagnose("wgjoin", "doctor"), "joins", "(1 of 1): k3s keeps exiting")
}
