package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// stillRefused is how long after its last refusal a machine is taken to be trying yet. It does so every 30 s.
const stillRefused = 2 * time.Minute

// failing returns the members whose joins fail or have lately failed, the latest first.
func failing(members report.Members, now time.Time) report.Members {
	list := slices.DeleteFunc(append(report.Members{}, members...), func(m report.Member) bool { return !m.Failing })
	slices.SortStableFunc(list, func(a, b report.Member) int {
		return cmp.Or(b.Ended, now).Compare(cmp.Or(a.Ended, now))
	})
	return list
}

func (f *found) checkJoins(doctor.Exam) (string, error) {
	return "no trouble in the last hour", judgeJoins(f.members, time.Now())
}

// judgeJoins only warns of failures that are over and after which a node has joined, and of nodes that were removed.
func judgeJoins(members report.Members, now time.Time) error {
	var lastJoin time.Time
	for _, m := range members {
		if m.Joined.After(lastJoin) {
			lastJoin = m.Joined
		}
	}
	all := failing(members, now)
	current := slices.DeleteFunc(slices.Clone(all), func(m report.Member) bool {
		over := !m.Ended.IsZero() && m.Ended.Before(lastJoin) &&
			(m.State == report.Gone || now.Sub(m.Ended) > stillRefused)
		return over || m.Code == protocol.Removed
	})
	switch {
	case len(current) > 0:
		return explain(current)
	case len(all) > 0:
		return doctor.Warn(explain(all))
	}
	return nil
}

// explain names the commonest cause. Errors name their own nodes, so those with one code count as one.
func explain(failed report.Members) error {
	byCause, commonest := map[string]report.Members{}, report.Members{}
	for _, m := range failed {
		key := cmp.Or(string(m.Code), strings.ReplaceAll(causeOf(m), m.Name, ""))
		byCause[key] = append(byCause[key], m)
		if len(byCause[key]) > len(commonest) {
			commonest = byCause[key]
		}
	}
	names := failed.Names(func(report.Member) bool { return true })
	return &fault.Error{
		Code: commonest[0].Code,
		What: "joins that fail or were refused: " + report.FirstFew(names),
		Why:  fmt.Sprintf("the commonest cause (%d of %d): %s", len(commonest), len(failed), causeOf(commonest[0])),
		Fix:  "see its story and its remedy with: wgjoin hub nodes " + commonest[0].Name,
	}
}

func causeOf(m report.Member) string {
	return cmp.Or(m.Error, "the join has stalled after the step "+string(cmp.Or(m.Step, progress.Credentials)))
}
