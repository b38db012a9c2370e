package quick

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// status runs `wgjoin status`, and checks that the exit code fits the result.
func status(t *testing.T, h *lab.Host) report.Status {
	t.Helper()
	p := h.Run("wgjoin", "status", "-o", "json")
	var result report.Status
	require.NoError(t, json.Unmarshal([]byte(p.Stdout()), &result), p.Output())
	assert.Equal(t, result.Healthy, p.Wait() == 0)
	return result
}

// runAgent starts `wgjoin run`, and leaves the start of k3s to the test.
func runAgent(h *lab.Host, flags ...string) *lab.Process {
	return h.Start(agentCommand(flags...)...)
}

func agentCommand(flags ...string) []string {
	return append([]string{"wgjoin", "run", "--start-k3s=false"}, flags...)
}

// accessFlags returns the flags that name a hub, followed by extra.
func accessFlags(access report.HubAccess, extra ...string) []string {
	return append([]string{"--hub", access.Hub, "--hub-fingerprint", string(access.Fingerprint)}, extra...)
}

func runInvited(h *lab.Host, access report.HubAccess) *lab.Process {
	h.Write("/etc/invite", access.Invite+"\r\n")
	return runAgent(h, accessFlags(access, "--invite-file", "/etc/invite")...)
}

// awaitReady waits until an agent has joined, and returns that agent.
func awaitReady(run *lab.Process) *lab.Process {
	run.Await(ready)
	return run
}

// granted asks the hub for a lease, which the caller must get.
func granted(t *testing.T, c *lab.Caller) protocol.Reply {
	t.Helper()
	reply, err := c.Ask()
	require.NoError(t, err)
	return reply
}

func assertRefused(t *testing.T, c *lab.Caller, code fault.Code, text string) {
	t.Helper()
	_, err := c.Ask()
	require.ErrorContains(t, err, text)
	assert.Equal(t, code, fault.From(err).Code)
}

// findCheck runs `doctor`, which must find the host healthy, and returns one of its checks.
func findCheck(t *testing.T, h *lab.Host, id report.CheckID) report.Check {
	diagnosis := h.Diagnose("wgjoin", "doctor")
	assert.True(t, diagnosis.Healthy, "%v", diagnosis)
	return checkIn(t, diagnosis, id)
}

func checkIn(t *testing.T, diagnosis report.Diagnosis, id report.CheckID) report.Check {
	t.Helper()
	i := slices.IndexFunc(diagnosis.Checks, func(c report.Check) bool { return c.ID == id })
	require.GreaterOrEqual(t, i, 0, "doctor has no check %s", id)
	return diagnosis.Checks[i]
}
