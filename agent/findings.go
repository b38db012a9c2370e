package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// A failed `up` ends with what the doctor finds.

// examineBeforeDeadline returns a function that gives the doctor's findings. It starts
// the checks by itself shortly before ctx's deadline, so that a failed `up` still ends on time.
func examineBeforeDeadline(ctx context.Context, s *sources) (findings func() report.Diagnosis) {
	findings = sync.OnceValue(func() (none report.Diagnosis) {
		if diagnosis := diagnose(ctx, s); !errors.Is(ctx.Err(), context.Canceled) { // Checks that were interrupted prove nothing.
			return diagnosis
		}
		return none
	})
	deadline, _ := ctx.Deadline()
	go func() {
		if left := time.Until(deadline); retry.Sleep(ctx, max(left-doctor.Limit, left/3)) {
			findings()
		}
	}()
	return findings
}

// withFindings adds the checks that failed. One that repeats the failure is only named.
func withFindings(failure *fault.Error, diagnosis report.Diagnosis) error {
	for _, check := range diagnosis.Checks {
		what, _, _ := strings.Cut(check.Cause, "\n")
		switch {
		case check.Status != report.Failed:
		case strings.HasSuffix(failure.What, what):
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed, as above", check.ID)
		default:
			failure.Fix += fmt.Sprintf("\ndoctor: %s failed: %s", check.ID, &fault.Error{What: what, Why: strings.TrimSpace(check.Cause[len(what):]), Fix: check.Remedy})
		}
	}
	return failure
}
