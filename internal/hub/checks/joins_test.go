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
	for name, c := range map[string]struct {
		members report.Members
		want    report.Verdict
		says    string
	}{
		"none": {report.Members{joined(0)}, report.Passed, ""},
		"since the last join": {report.Members{joined(time.Hour), refused(30*time.Minute, "")}, report.Failed,
			"(1 of 1): no"},
		"over":         {report.Members{joined(0), refused(3*time.Minute, "")}, report.Warned, "(1 of 1): no"},
		"still trying": {report.Members{joined(0), refused(time.Minute, "")}, report.Failed, "(1 of 1): no"},
		"removed":      {report.Members{refused(0, protocol.Removed)}, report.Warned, "(1 of 1): no"},
		"stalled": {
			report.Members{joined(0), refused(0, ""), stalled, stalled}, report.Failed,
			"(2 of 3): the join has stalled after the step k3s",
		},
	} {
		f := &found{members: c.members}
		check := doctor.Run(t.Context(), doctor.Check(doctor.Joins, f.checkJoins))[0]
		assert.Equal(t, c.want, check.Status, name)
		assert.Contains(t, check.Cause, c.says, name)
	}
}
