package report

import (
	"fmt"
	"io"
	"strings"
)

// CheckID names a check for good.
type CheckID string

// Verdict is how a check came out.
type Verdict string

// The verdicts. Only Failed makes a machine unhealthy.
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

func (c Check) String() string {
	line := fmt.Sprintf("%-8s %-16s %s", c.Status, c.ID, strings.TrimSpace(c.Detail+c.Cause+"\n"+c.Remedy))
	return strings.ReplaceAll(line, "\n", "\n"+strings.Repeat(" ", 26))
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
