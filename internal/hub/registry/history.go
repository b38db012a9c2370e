package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// maxHistory bounds each kind of history, so that a flood of refusals cannot push out the nodes that left.
const maxHistory = 200

func (r Records) remember(entry Member, now time.Time) Records {
	entry.Ended = now.UTC()
	r.History = append(slices.Clone(r.History), entry)
	otherKind := func(old Member) bool { return old.State != entry.State }
	if sameKind := slices.DeleteFunc(slices.Clone(r.History), otherKind); len(sameKind) > maxHistory {
		oldest := slices.Index(r.History, sameKind[0])
		r.History = slices.Delete(r.History, oldest, oldest+1)
	}
	return r
}

func (r Records) refusalOf(name string) int {
	return slices.IndexFunc(r.History, func(old Member) bool { return old.State == Refused && old.Name == name })
}

func (r Records) withoutRefusal(name string) Records {
	if i := r.refusalOf(name); i >= 0 {
		r.History = slices.Concat(r.History[:i], r.History[i+1:])
	}
	return r
}

// Refuse notes why a key was refused: on its lease, or else in the history, where it
// replaces the last refusal of that name. It reports whether the history has learned anything.
func (r Records) Refuse(key protocol.Fingerprint, name string, why *fault.Error, now time.Time) (_ Records, news bool) {
	text := printable(why.What, 200)
	if r.Leases.Has(key) {
		return r.Amend(key, func(l *Lease) { l.Error, l.Code = text, why.Code }), false
	}
	entry := Member{Name: name, State: Refused}
	if last := r.refusalOf(name); last >= 0 {
		entry = r.History[last]
	}
	news = entry.Error != text
	entry.Error, entry.Code = text, why.Code
	return r.withoutRefusal(name).remember(entry, now), news
}

// TakeReport notes the failure of a machine that has no lease, as a refusal. Nothing proves whose word that is.
func (r Records) TakeReport(report protocol.Report, now time.Time) Records {
	stranger := Lease{Member: Member{Name: report.Name, InstanceID: report.InstanceID, State: Refused}}
	return r.withoutRefusal(report.Name).remember(stranger.Reported(report).Member, now)
}

// Reported notes how far a node's join is. A success, which has no step, clears the error.
func (l Lease) Reported(report protocol.Report) Lease {
	if !report.CertificateExpires.IsZero() {
		l.CertificateExpires = report.CertificateExpires.UTC()
		return l
	}
	l.Step = cmp.Or(progress.Step(printable(string(report.Step), 20)), l.Step)
	verdict := report.Error != "" || report.Step == ""
	if report.Join != nil && (verdict || l.LastJoin == nil || l.LastJoin.Failure == nil) { // A retry hides no failure.
		l.LastJoin = bounded(*report.Join)
	}
	if verdict {
		l.Error, l.Code = printable(report.Error, 200), ""
		if report.Join != nil && l.LastJoin.Failure != nil {
			l.Code = l.LastJoin.Failure.Code
		}
	}
	return l
}

// bounded makes a stranger's story safe to store and to show.
func bounded(told protocol.JoinReport) *protocol.JoinReport {
	const maxSteps = 10
	story := &protocol.JoinReport{
		WGJoinVersion: printable(told.WGJoinVersion, 40), InstanceType: printable(told.InstanceType, 40),
		Zone: printable(told.Zone, 40), Began: told.Began.UTC(),
	}
	if year := story.Began.Year(); year < 1 || year > 9999 { // JSON could not write it.
		story.Began = time.Time{}
	}
	for _, step := range told.Steps[:min(len(told.Steps), maxSteps)] {
		step.Name = progress.Step(printable(string(step.Name), 20))
		story.Steps = append(story.Steps, step)
	}
	if f := told.Failure; f != nil {
		story.Failure = &fault.Error{
			Code: fault.Code(printable(string(f.Code), 40)),
			What: printable(f.What, 200), Why: printable(f.Why, 600), Fix: printable(f.Fix, 300),
		}
	}
	for _, line := range told.Log[max(len(told.Log)-protocol.MaxLogLines, 0):] {
		story.Log = append(story.Log, printable(secret.Scrub(line), protocol.MaxLogLine))
	}
	return story
}

const (
	// stallLimit is how long a join may take. The autoscaler gives an instance up after 15 minutes.
	stallLimit = 5 * time.Minute
	// failureLife is how long a failed join is news. The autoscaler waits up to 30 minutes before its next instance.
	failureLife = time.Hour
)

// Failing reports whether its join fails, has stalled, or has lately ended in failure.
func (m Member) Failing(now time.Time) bool {
	switch recent := now.Sub(m.Ended) < failureLife; m.State {
	case Joining:
		return m.Error != "" || now.Sub(m.Enrolled) > stallLimit
	case NotReady:
		return m.Error != "" && m.Instance != cloud.Stopped
	case Refused:
		return recent
	case Gone:
		return recent && m.Joined.IsZero() && (m.Cause == Expired || m.Cause == Terminated || m.Cause == Reaped)
	default:
		return false
	}
}

// printable makes a stranger's text safe for a terminal and bounds it.
func printable(text string, most int) string {
	return fmt.Sprintf("%.*s", most, strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}
