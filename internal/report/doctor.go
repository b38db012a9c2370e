package report

import (
	"fmt"
	"io"
	"strings"
)

// CheckID names one of `doctor`'s checks. An ID, once released, keeps its meaning.
type CheckID string

// Verdict is how a check came out.
type Verdict string

// Only Failed makes a machine unhealthy.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warning"
	Failed  Verdict = "failed"
	Skipped Verdict = "skipped"
)

// Check is one finding of `doctor`.
type Check struct {
	ID     CheckID `json:"id"`
	Status Verdict `json:"status"`
	// Detail is what was seen, or why the check was skipped.
	Detail string `json:"detail,omitempty"`
	Cause  string `json:"cause,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// String returns the check in three columns. Any further lines are indented to the third column.
func (c Check) String() string {
	const (
		statusWidth = 8
		idWidth     = 16
	)
	indent := strings.Repeat(" ", statusWidth+1+idWidth+1)

	// A check has either a detail, or a cause and a remedy.
	text := strings.TrimSpace(c.Detail + c.Cause + "\n" + c.Remedy)
	text = strings.ReplaceAll(text, "\n", "\n"+indent)
	return fmt.Sprintf("%-*s %-*s %s", statusWidth, c.Status, idWidth, c.ID, text)
}

// Diagnosis is the result of `doctor`.
type Diagnosis struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
}

// WriteText prints each check.
func (d Diagnosis) WriteText(w io.Writer) {
	for _, check := range d.Checks {
		fmt.Fprintln(w, check)
	}
}

// BriefDiagnosis is a healthy Diagnosis, for a reader who wants no details. It has the same JSON.
type BriefDiagnosis Diagnosis

// WriteText prints the warnings, and counts the rest.
func (d BriefDiagnosis) WriteText(w io.Writer) {
	count := map[Verdict]int{}
	for _, check := range d.Checks {
		count[check.Status]++
		if check.Status == Warned {
			fmt.Fprintln(w, check)
		}
	}
	fmt.Fprintf(w, "Healthy. Checks passed: %d; warnings: %d; skipped: %d. --verbose shows each.\n",
		count[Passed], count[Warned], count[Skipped])
}
