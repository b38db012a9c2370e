package checks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestFailedJoinsOnlyWarnOnceTheyAreOverAndAnotherHasWorked(t *testing.T) {
	now := time.Now()
	refused := func(ago time.Duration, code fault.Code) report.Member {
		return report.Member{Name: "a", State: report.Refused, Failing: true, Error: "no", Code: code,
			Ended: now.Add(-ago)}
	}
	joined := func(ago time.Duration) report.Member { return report.Member{Joined: now.Add(-ago)} }
	stalled := report.Member{Name: "b", State: report.Joining, Step: progress.K3s, Failing: true}
	check := func(name string, want report.Verdict, says string, members ...report.Member) {
		service := &serviceChecks{members: members}
		finding := doctor.Run(t.Context(), doctor.Check(doctor.Joins, service.checkJoins))[0]
		assert.Equal(t, want, finding.Status, name)
		assert.Contains(t, finding.Cause, says, name)
	}
	check("no failure", report.Passed, "", joined(0))
	check("since the last join", report.Failed, "(1 of 1): no", joined(time.Hour), refused(30*time.Minute, ""))
	check("over", report.Warned, "(1 of 1): no", joined(0), refused(3*time.Minute, ""))
	check("still trying", report.Failed, "(1 of 1): no", joined(0), refused(time.Minute, ""))
	check("removed", report.Warned, "(1 of 1): no", refused(0, protocol.Removed))
	check("stalled", report.Failed, "(2 of 3): the join has stalled after the step k3s",
		joined(0), refused(0, ""), stalled, stalled)
}
