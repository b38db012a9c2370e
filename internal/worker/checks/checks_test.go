package checks

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// verdictOn returns how `doctor` shows what a check has returned.
func verdictOn(t *testing.T, detail string, err error) report.Check {
	run := func(doctor.Exam) (string, error) { return detail, err }
	return doctor.Run(t.Context(), doctor.Check(doctor.Hub, run))[0].Check
}

// lookUpBy knows no name that begins with "gone", and hangs on one that begins with "slow".
func lookUpBy(ctx context.Context, hosts ...string) (string, error) {
	switch {
	case len(hosts) == 0:
		return "no name needs it", nil
	case strings.HasPrefix(hosts[0], "gone"):
		return "", errors.New("cannot resolve " + hosts[0])
	case strings.HasPrefix(hosts[0], "slow") && !retry.Sleep(ctx, 2*time.Second):
		return "", errors.New("cannot resolve " + hosts[0])
	default:
		return hosts[0] + " resolves", nil
	}
}

func enrolledAt(named string, endpoints ...string) state.Enrolment {
	lease := &protocol.Lease{}
	for _, endpoint := range endpoints {
		lease.Roster = append(lease.Roster, protocol.Hub{Endpoint: endpoint})
	}
	return state.Enrolment{Hub: named, Lease: lease}
}

func TestDNSFailsOnlyIfNoHubThatIsNeededResolves(t *testing.T) {
	for name, test := range map[string]struct {
		named []string
		saved state.Enrolment
		want  report.Verdict
	}{
		"one hub":              {named: []string{"a:1"}, want: report.Passed},
		"one hub that is gone": {named: []string{"gone:1"}, want: report.Failed},
		"one hub that is slow": {named: []string{"slow:1"}, want: report.Passed},
		"one of two is gone":   {named: []string{"gone:1", "a:1"}, want: report.Warned},
		"one of two is slow":   {named: []string{"slow:1", "a:1"}, want: report.Warned},
		"the hub has moved":    {named: []string{"gone:1"}, saved: enrolledAt("gone:1", "a:1"), want: report.Warned},
		"the lease's is gone":  {named: []string{"a:1"}, saved: enrolledAt("a:1", "gone:1"), want: report.Failed},
		"a new hub is gone":    {named: []string{"gone:1"}, saved: enrolledAt("a:1", "a:1"), want: report.Failed},
		"the roster has others": {
			named: []string{"gone:1"},
			saved: enrolledAt("", "gone:1", "b:1"),
			want:  report.Warned,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			detail, err := enrolledNames(test.named, test.saved).check(t.Context(), lookUpBy)
			assert.Equal(t, test.want, verdictOn(t, detail, err).Status, name)
		})
	}
}

func TestAStaticJoinNeedsOnlyTheNameOfTheServersPeer(t *testing.T) {
	link := &netmap.NetMap{Peers: []netmap.Peer{
		{Endpoint: "vps.test:1", AllowedIPs: []netip.Prefix{netip.MustParsePrefix("10.207.0.0/16")}},
		{Endpoint: "laptop.test:1"},
		{},
	}}
	found := staticNames(spec.Static{Link: link, Server: &url.URL{Host: "10.207.0.1:6443"}})
	assert.Equal(t, names{needed: [][]string{{"10.207.0.1"}, {"vps.test"}}, others: []string{"laptop.test"}}, found)

	detail, err := found.check(t.Context(), lookUpBy)
	require.NoError(t, err)
	assert.Equal(t, "laptop.test resolves; vps.test resolves", detail)
}

func TestAHubThatIsSilentIsAWarningOnlyWhileAnotherAnswers(t *testing.T) {
	answering := report.KnownHub{Name: "a", Address: netip.MustParseAddr("10.207.0.1"), Answers: true}
	silent := report.KnownHub{Name: "b", Address: netip.MustParseAddr("10.207.0.9"), Endpoint: "b:1"}

	require.NoError(t, warnOfHubs([]report.KnownHub{answering, answering}, []error{nil, nil}))
	require.NoError(t, warnOfHubs([]report.KnownHub{silent, silent}, nil), "the tunnel's checks tell of that")
	check := verdictOn(t, "", warnOfHubs([]report.KnownHub{answering, silent}, []error{nil, errors.New("refused")}))
	assert.Equal(t, report.Warned, check.Status)
	assert.Contains(t, check.Cause, "the hub b at b:1 does not answer on the tunnel\nover TCP, refused")

	servers := []*url.URL{{Host: "10.207.0.9:6443"}, {Host: "10.207.0.1:6443"}}
	assert.Equal(t, "10.207.0.1:6443", answeringFirst(servers, []report.KnownHub{silent, answering})[0].Host)
}

func TestAClockMayBeTwoMinutesOff(t *testing.T) {
	_, err := judgeClock(-maxClockError)
	require.NoError(t, err)
	_, err = judgeClock(time.Hour)
	require.ErrorContains(t, err, "is 1h0m0s behind the server's")
	_, err = judgeClock(-3 * time.Minute)
	require.ErrorContains(t, err, "is 3m0s ahead of the server's")
}

func TestOnlyANeighbourThatAnswersThroughTheHubAloneIsAWarning(t *testing.T) {
	viaHub := func(code fault.Code, roundTrip *float64) []report.Peer {
		return []report.Peer{{Path: report.ViaHub, RoundTrip: roundTrip, Reason: &fault.Error{Code: code}}}
	}
	for name, test := range map[string]struct {
		peers []report.Peer
		err   error
		want  report.Verdict
	}{
		"direct":             {peers: []report.Peer{{Path: report.Direct}}, want: report.Passed},
		"blocked":            {peers: viaHub(direct.SecurityGroup, new(0.1)), want: report.Warned},
		"powered off":        {peers: viaHub(direct.SecurityGroup, nil), want: report.Passed},
		"no place for it":    {peers: viaHub(direct.TooManyPeers, new(0.1)), want: report.Passed},
		"direct paths off":   {err: &fault.Error{Code: direct.Off}, want: report.Passed},
		"no list":            {err: &fault.Error{Code: direct.NoList}, want: report.Skipped},
		"no nftables at all": {err: &fault.Error{Code: direct.NoNFTables}, want: report.Warned},
	} {
		detail, err := judgeNeighbours(test.peers, test.err)
		assert.Equal(t, test.want, verdictOn(t, detail, err).Status, name)
	}
}

func writeFailedJoin(t *testing.T, root host.Root, step progress.Step, failure *fault.Error) {
	last := state.LastJoin{Join: report.Join{Steps: []report.Step{{Name: step}}, Error: failure}}
	require.NoError(t, disk.WriteJSON(root.At(state.LastJoinFile), last))
}

func TestTheLastJoinExplainsOnlyTheStepInWhichItFailed(t *testing.T) {
	root := host.Root(t.TempDir())
	otherwise := errors.New("wg0 is not up")
	assert.Equal(t, otherwise, lastError(root, progress.Tunnel, otherwise))

	writeFailedJoin(t, root, progress.Tunnel, fault.New("cannot create wg0", ""))
	assert.Equal(t, &fault.Error{Code: FromLastJoin, What: "cannot create wg0"},
		lastError(root, progress.Tunnel, otherwise))
	assert.Equal(t, otherwise, lastError(root, progress.K3s, otherwise))
}

func TestTheStatusOfAMachineWithNoNodeSaysWhy(t *testing.T) {
	root := host.Root(t.TempDir())
	problem := func() string {
		status := Status(t.Context(), root)
		assert.False(t, status.Healthy)
		require.Len(t, status.Problems, 1)
		return status.Problems[0].What
	}
	assert.Equal(t, "this machine has not joined a cluster", problem())

	unlock, err := disk.Lock(root.At(state.RunLock))
	require.NoError(t, err)
	defer unlock()
	assert.Equal(t, "the first join is still under way", problem())

	writeFailedJoin(t, root, progress.Config, fault.New("no IMDS", ""))
	assert.Equal(t, "no IMDS", problem())
}

func TestAProblemIsToldOncePerCode(t *testing.T) {
	var status report.Status
	addProblem(&status, nil)
	addProblem(&status, &fault.Error{Code: fault.NoHandshake, What: "from the last join"})
	addProblem(&status, &fault.Error{Code: fault.NoHandshake, What: "from now"})
	addProblem(&status, errors.New("one with no code"))
	addProblem(&status, errors.New("another"))
	assert.Len(t, status.Problems, 3)
}
