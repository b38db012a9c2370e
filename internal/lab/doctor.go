package lab

import (
	"encoding/json"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/report"
)

// Diagnose runs a command that ends in `wgjoin doctor` and its flags, and checks that the exit code fits the result.
func (h *Host) Diagnose(command ...string) report.Diagnosis {
	h.t.Helper()
	p := h.Run(slices.Concat(command, []string{"-o", "json"})...)
	var diagnosis report.Diagnosis
	require.NoError(h.t, json.Unmarshal([]byte(p.Stdout()), &diagnosis), p.Output())

	wantCode := 1
	if diagnosis.Healthy {
		wantCode = 0
	}
	assert.Equal(h.t, wantCode, p.Wait())
	return diagnosis
}

// AssertOnlyFailure checks that one check has failed, with a remedy and these words, and that no other has.
func AssertOnlyFailure(t T, diagnosis report.Diagnosis, id report.CheckID, says string) {
	t.Helper()
	var failed []report.Check
	for _, check := range diagnosis.Checks {
		if check.Status == report.Failed {
			failed = append(failed, check)
		}
	}
	require.Len(t, failed, 1, "%v", diagnosis.Checks)
	assert.Equal(t, id, failed[0].ID, "%v", failed[0])
	assert.Contains(t, failed[0].Cause+"\n"+failed[0].Remedy, says)
	assert.NotEmpty(t, failed[0].Remedy)
}
