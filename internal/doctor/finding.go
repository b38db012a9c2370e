package doctor

import (
	"errors"
	"strings"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

type skipError struct {
	why string
}

func (s skipError) Error() string {
	return s.why
}

// Skip returns the error of a check that cannot tell.
func Skip(why string) error {
	return skipError{why: why}
}

type warningError struct {
	cause error
}

func (w warningError) Error() string {
	return w.cause.Error()
}

// Warn marks a check's error as one that leaves the machine healthy.
func Warn(err error) error {
	return warningError{cause: err}
}

// Finding is how a check came out.
type Finding struct {
	report.Check
	// Fault is set for a warning or a failure.
	Fault *fault.Error
}

// newFinding turns what a check has returned into its finding.
func newFinding(id report.CheckID, detail string, err error) Finding {
	if err == nil {
		return Finding{Check: report.Check{ID: id, Status: report.Passed, Detail: detail}}
	}
	if skipped, ok := errors.AsType[skipError](err); ok {
		return Finding{Check: report.Check{ID: id, Status: report.Skipped, Detail: skipped.why}}
	}
	if warned, ok := errors.AsType[warningError](err); ok {
		return faultFinding(id, report.Warned, warned.cause)
	}
	return faultFinding(id, report.Failed, err)
}

func faultFinding(id report.CheckID, status report.Verdict, err error) Finding {
	failure := fault.From(err)
	if failure.Fix == "" {
		failure.Fix = "mend what it names, and run `wgjoin doctor` again"
	}
	check := report.Check{
		ID:     id,
		Status: status,
		Cause:  strings.TrimSpace(failure.What + "\n" + failure.Why),
		Remedy: failure.Fix,
	}
	return Finding{Check: check, Fault: failure}
}

// Findings are in the order of their checks.
type Findings []Finding

// Report returns the findings as `doctor` prints them.
func (findings Findings) Report() report.Diagnosis {
	diagnosis := report.Diagnosis{Healthy: true}
	for _, finding := range findings {
		diagnosis.Checks = append(diagnosis.Checks, finding.Check)
		if finding.Status == report.Failed {
			diagnosis.Healthy = false
		}
	}
	return diagnosis
}
