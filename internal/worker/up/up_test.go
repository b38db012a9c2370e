package up

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestAFindingIsKnownByItsCodeAndNotItsText(t *testing.T) {
	failed := func(code fault.Code, what string) doctor.Findings {
		check := report.Check{ID: "x", Status: report.Failed}
		return doctor.Findings{{Check: check, Fault: &fault.Error{Code: code, What: what}}}
	}
	for want, findings := range map[string]doctor.Findings{
		"\ndoctor: x failed, as above":   failed(fault.NoHandshake, "other words"),
		"\ndoctor: x failed: same words": failed(fault.Overlap, "same words"),
		"":                               {{Check: report.Check{ID: "x", Status: report.Passed}}},
	} {
		err := withFindings(&fault.Error{Code: fault.NoHandshake, What: "same words"}, findings)
		assert.Equal(t, want, fault.From(err).Fix)
	}
}
