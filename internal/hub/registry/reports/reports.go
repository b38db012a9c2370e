// Package reports turns what machines say about their joins into records that are safe to store and to show, and
// converts between the stored forms and those on the wire.
package reports

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
)

// The bounds on what is stored, in characters.
const (
	maxStepName = 20
	maxName     = 40
	maxWhat     = 200
	maxWhy      = 600
	maxFix      = 300
)

const maxSteps = 10

// Refuse notes why a key was refused: on its lease, or else in the history, in place of the last refusal of that name.
// It reports whether the history has learned anything.
func Refuse(records registry.Records, key protocol.Fingerprint, name string, why *fault.Error, now time.Time) (
	_ registry.Records, news bool) {
	text := registry.Printable(why.What, maxWhat)
	if records.Leases.Has(key) {
		return records.Amend(key, func(l *registry.Lease) {
			l.Error = text
			l.Code = why.Code
		}), false
	}

	entry, found := records.History.Refusal(name)
	if !found {
		entry = registry.Member{Name: name, State: registry.Refused}
	}
	news = entry.Error != text
	entry.Error = text
	entry.Code = why.Code
	records.History = records.History.WithoutRefusal(name).With(entry, now)
	return records, news
}

// FromStranger notes the failure of a machine that has no lease, as a refusal. Nothing proves who has sent the report.
func FromStranger(history registry.History, report protocol.Report, now time.Time) registry.History {
	stranger := registry.Member{Name: report.Name, InstanceID: report.InstanceID, State: registry.Refused}
	return history.WithoutRefusal(report.Name).With(Apply(stranger, report), now)
}

// Apply notes how far a node's join is. A success, which has no step, clears the error.
func Apply(member registry.Member, report protocol.Report) registry.Member {
	if !report.CertificateExpires.IsZero() {
		member.CertificateExpires = report.CertificateExpires.UTC()
		return member
	}
	if report.Step != "" {
		member.Step = boundedStep(report.Step)
	}

	isVerdict := report.Error != "" || report.Step == ""
	hasFailed := member.LastJoin != nil && member.LastJoin.Failure != nil
	if report.Join != nil && (isVerdict || !hasFailed) { // The steps of a retry must not hide the last failure.
		member.LastJoin = bounded(*report.Join)
	}
	if !isVerdict {
		return member
	}

	member.Error = registry.Printable(report.Error, maxWhat)
	member.Code = ""
	if report.Join != nil && member.LastJoin.Failure != nil {
		member.Code = member.LastJoin.Failure.Code
	}
	return member
}

func boundedStep(step progress.Step) progress.Step {
	return progress.Step(registry.Printable(string(step), maxStepName))
}

func bounded(told protocol.JoinReport) *registry.JoinReport {
	stored := &registry.JoinReport{
		WGJoinVersion: registry.Printable(told.WGJoinVersion, maxName),
		InstanceType:  registry.Printable(told.InstanceType, maxName),
		Zone:          registry.Printable(told.Zone, maxName),
	}
	if year := told.Began.UTC().Year(); year >= 1 && year <= 9999 { // JSON could not write any other.
		stored.Began = told.Began.UTC()
	}
	for _, step := range told.Steps[:min(len(told.Steps), maxSteps)] {
		stored.Steps = append(stored.Steps, registry.StepTime{Name: boundedStep(step.Name), Seconds: step.Seconds})
	}
	if failure := told.Failure; failure != nil {
		stored.Failure = &registry.Failure{
			Code: fault.Code(registry.Printable(string(failure.Code), maxName)),
			What: registry.Printable(failure.What, maxWhat),
			Why:  registry.Printable(failure.Why, maxWhy),
			Fix:  registry.Printable(failure.Fix, maxFix),
		}
	}
	lastLines := told.Log[max(len(told.Log)-protocol.MaxLogLines, 0):]
	for _, line := range lastLines {
		stored.Log = append(stored.Log, registry.Printable(secret.Scrub(line), protocol.MaxLogLine))
	}
	return stored
}
