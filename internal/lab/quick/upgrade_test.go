package quick

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

func TestAWorkerIsUpgradedOrGetsItsOldK3sBack(t *testing.T) {
	const good, broken, forged = "v1.34.5+k3s1", "v1.34.6+k3s1", "v1.34.7+k3s1"
	const tooNew, older = "v1.35.0+k3s1", "v1.33.9+k3s1"
	s := newSite(t)
	m, as := newManagedInvitee(s), func(version string) string { return lab.K3sAs(lab.Program("k3s"), version) }
	releases := map[string]string{
		good: as(good), broken: lab.BrokenK3s(broken), forged: as(forged), tooNew: as(tooNew), older: as(older),
	}
	m.ServeReleases(releases)
	releases[forged] += "# and more\n"
	up := m.Run(m.upCommand("--k3s-version="+good, "--k3s-mirror="+lab.MirrorURL)...)
	assert.Contains(t, up.Output(),
		"k3s "+standin.Version+" is installed, and stays; to replace it, run: wgjoin upgrade")
	upgrade := func(flags ...string) *lab.Process { return m.Run(append([]string{"wgjoin", "upgrade"}, flags...)...) }

	files := m.Files("/usr/local/bin", "/etc/wgjoin")
	assert.Equal(t, 2, upgrade().Wait())
	assert.Contains(t, upgrade("--k3s-version", good, "--dry-run").Stdout(), "restart k3s")
	for version, says := range map[string]string{forged: "SHA-256 is not", tooNew: "upgrade the server first"} {
		refusal := upgrade("--k3s-version", version)
		assert.Equal(t, 1, refusal.Wait())
		assert.Contains(t, refusal.Output(), says)
	}
	assert.Len(t, m.starts(), 1)
	failure := upgrade("--k3s-version", broken, "--timeout=8s")
	assert.Equal(t, 1, failure.Wait())
	assert.Contains(t, failure.Output(), "the old k3s "+standin.Version+" is back, and the Node is Ready")
	assert.Equal(t, files, m.Files("/usr/local/bin", "/etc/wgjoin"))

	code, shown := m.RunOnTerminal("", "WGJOIN_VERBOSE=", "wgjoin", "upgrade", "--k3s-version", older)
	require.Zero(t, code, shown)
	assert.Regexp(t, `^(\r  \[#* *\] +\d+% of [\d.]+ MB)+\r\nNode home runs k3s v1.33.9\+k3s1.\r\n$`, shown)
	assert.True(t, s.Leases()["home"].OlderK3s)
	assert.Contains(t, s.Must("wgjoin", "hub", "nodes"), older+" (behind)")
	assert.Contains(t, m.Read("/etc/wgjoin/config.yaml"), older)
	assert.Len(t, m.Files("/usr/local/bin"), 2)
	assert.Contains(t, upgrade("--k3s-version", older, "-o", "json").Stdout(), `"changes": []`)
	m.assertJoined()
}

func TestCommandsThatRemoveAskOnATerminalAndAGoodRunIsBrief(t *testing.T) {
	s := newSite(t)
	m := newManagedInvitee(s)
	join := m.Run(slices.Concat([]string{"WGJOIN_VERBOSE=", "wgjoin", "join"}, m.access)...)
	assert.Regexp(t, `^joined: .*\nhome\n$`, join.Output())
	assert.Contains(t, m.Run("WGJOIN_VERBOSE=", "wgjoin", "join", "--verbose").Output(), "preflight: ok")
	assert.Regexp(t, `^Healthy. Checks passed: \d\d.*each.$`, m.Must("WGJOIN_VERBOSE=", "wgjoin", "doctor"))
	failure := m.Run("WGJOIN_VERBOSE=", "wgjoin", "join", "--provider-id=aws:///z/other")
	assert.Contains(t, failure.Output(), "tunnel: ok", "a run that fails shows how far it came")
	m.Must("wgjoin", "up", "--provider-id=")

	access := s.invite("--uses=0")
	granted(t, s.outside.NewCaller(access, "one"))
	granted(t, s.outside.NewCaller(access, "two"))
	declined := func(h *lab.Host, question string, command ...string) {
		code, shown := h.RunOnTerminal("\n", append([]string{"wgjoin"}, command...)...)
		assert.Equal(t, 1, code, shown)
		assert.Contains(t, shown, question)
	}
	declined(m.Host, "This will drain Node home", "down")
	declined(s.Host, "cut off one, with", "hub", "remove", "one")
	declined(s.Host, "cut off one, two, with", "hub", "revoke", string(access.InviteID), "--nodes")
	assert.Len(t, s.Leases(), 3)
	s.Service.Stop(syscall.SIGTERM)
	assert.Contains(t, s.Run("wgjoin", "hub", "down", "--yes").Output(), "nodes are joined: home, one, two")
	declined(s.Host, "delete the hub's keys", "hub", "down", "--force")
	assert.Equal(t, 2, s.Run("wgjoin", "hub", "down", "--force").Wait(), "a new command needs its yes")
	s.StartService()

	agreed := func(h *lab.Host, typed string, command ...string) string {
		code, shown := h.RunOnTerminal(typed, append([]string{"WGJOIN_VERBOSE=", "wgjoin"}, command...)...)
		require.Zero(t, code, shown)
		return shown
	}
	agreed(s.Host, " Yes\n", "hub", "remove", "one")
	assert.NotContains(t, agreed(s.Host, "", "hub", "revoke", string(access.InviteID), "--nodes", "--yes"), "Go on?")
	assert.Equal(t, "removed what wgjoin had made on this machine\r\n", agreed(m.Host, "", "leave", "-y"))
	assert.Empty(t, s.Leases())
}
