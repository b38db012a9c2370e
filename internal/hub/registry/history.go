package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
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
func (r Records) Refuse(key protocol.Fingerprint, name, why string, now time.Time) (_ Records, news bool) {
	if why = printable(why, 200); r.Leases.Has(key) {
		return r.Amend(key, func(l *Lease) { l.Error = why }), false
	}
	last := r.refusalOf(name)
	news = last < 0 || r.History[last].Error != why
	return r.withoutRefusal(name).remember(Member{Name: name, State: Refused, Error: why}, now), news
}

// Reported notes how far a node's join is. A success, which has no step, clears the error.
func (l Lease) Reported(report protocol.Report) Lease {
	if !report.CertificateExpires.IsZero() {
		l.CertificateExpires = report.CertificateExpires.UTC()
		return l
	}
	l.Step = cmp.Or(progress.Step(printable(string(report.Step), 20)), l.Step)
	if report.Error != "" || report.Step == "" {
		l.Error = printable(report.Error, 200)
	}
	return l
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
