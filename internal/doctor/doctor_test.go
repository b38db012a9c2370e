package doctor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

var errBroken = &fault.Error{Code: fault.LinkDown, What: "broken", Why: "it fell", Fix: "mend it"}

// after returns a check that takes some time, and then returns err.
func after(delay time.Duration, err error) func(Exam) (string, error) {
	return func(Exam) (string, error) {
		time.Sleep(delay)
		return "fine", err
	}
}

func TestEachOutcomeBecomesAFindingInTheOrderOfTheChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		findings := Run(t.Context(),
			Check("passes", after(3*time.Second, nil)),
			Check("warns", after(2*time.Second, Warn(errBroken))),
			Check("skips", after(time.Second, Skip("cannot tell"))),
			Check("fails", after(0, errors.New("plain"))),
		)

		assert.Equal(t, 3*time.Second, time.Since(began), "the checks run side by side")
		assert.Equal(t, []report.Check{
			{ID: "passes", Status: report.Passed, Detail: "fine"},
			{ID: "warns", Status: report.Warned, Cause: "broken\nit fell", Remedy: "mend it"},
			{ID: "skips", Status: report.Skipped, Detail: "cannot tell"},
			{
				ID:     "fails",
				Status: report.Failed,
				Cause:  "plain",
				Remedy: "mend what it names, and run `wgjoin doctor` again",
			},
		}, findings.Report().Checks)
		assert.Equal(t, fault.LinkDown, findings[1].Fault.Code)
		assert.False(t, findings.Report().Healthy)
		assert.True(t, findings[:3].Report().Healthy, "only a failure is unhealthy")
	})
}

func TestACheckIsSkippedForTheFirstCauseAmongItsPrerequisites(t *testing.T) {
	findings := Run(t.Context(),
		Check("grandchild", after(0, nil), "child"),
		Check("child", after(0, nil), "warns", "fails"),
		Check("runs", after(0, nil), "warns"),
		Check("fails", after(0, errBroken)),
		Check("warns", after(0, Warn(errBroken))),
	)
	assert.Equal(t, []report.Check{
		{ID: "grandchild", Status: report.Skipped, Detail: "since fails failed"},
		{ID: "child", Status: report.Skipped, Detail: "since fails failed"},
		{ID: "runs", Status: report.Passed, Detail: "fine"},
	}, findings.Report().Checks[:3])
}

func TestAFaultIsNotReportedBesideItsLikelyCause(t *testing.T) {
	for name, c := range map[string]struct {
		own, other error
		want       report.Verdict
	}{
		"both fail":            {own: errBroken, other: errBroken, want: report.Skipped},
		"the other passes":     {own: errBroken, want: report.Failed},
		"the other warns":      {own: errBroken, other: Warn(errBroken), want: report.Failed},
		"the other is skipped": {own: errBroken, other: Skip("cannot tell"), want: report.Failed},
		"only the other fails": {other: errBroken, want: report.Passed},
	} {
		findings := Run(t.Context(),
			Check("own", func(e Exam) (string, error) {
				return "", e.UnlessCausedBy(c.own, "not in the run", "other")
			}),
			Check("other", after(0, c.other)),
		)
		assert.Equal(t, c.want, findings[0].Status, name)
	}
}

func TestARunEndsInTimeEvenIfACheckHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		hang := func(Exam) (string, error) {
			<-release
			return "", nil
		}
		awaitDeadline := func(e Exam) (string, error) {
			<-e.Done()
			return "", errBroken
		}

		began := time.Now()
		findings := Run(t.Context(),
			Check("hangs", hang),
			Check("interrupted", awaitDeadline),
			Check("slow", after(Limit-minTimeToStart/2, nil)),
			Check("too late", after(0, nil), "slow"),
		)

		assert.Less(t, time.Since(began), 10*time.Second)
		require.Len(t, findings, 4)
		assert.Equal(t, "this check did not end in time", findings[0].Cause)
		assert.Equal(t, "broken\nit fell", findings[1].Cause)
		assert.Equal(t, report.Passed, findings[2].Status)
		assert.Equal(t, "no time was left", findings[3].Detail)
	})
}
