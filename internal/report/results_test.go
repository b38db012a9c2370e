package report_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/report"
)

func TestADiagnosisIsInColumnsAndABriefOneShowsOnlyWarnings(t *testing.T) {
	diagnosis := report.Diagnosis{Checks: []report.Check{
		{ID: "config", Status: report.Passed, Detail: "valid"},
		{ID: "network-manager", Status: report.Warned, Cause: "taken\nby another", Remedy: "take it back"},
		{ID: "dns", Status: report.Skipped, Detail: "no name"},
	}}
	const warning = `warning  network-manager  taken
                          by another
                          take it back
`
	assert.Equal(t, "ok       config           valid\n"+warning+"skipped  dns              no name\n",
		printed(diagnosis))
	assert.Equal(t, warning+"Healthy. Checks passed: 1; warnings: 1; skipped: 1. --verbose shows each.\n",
		printed(report.BriefDiagnosis(diagnosis)))
}

func TestAnOutcomeShowsItsChangesOnlyInADryRun(t *testing.T) {
	outcome := report.Outcome{Changes: []string{"a", "b"}, Summary: "Done.", Next: []string{"Rest."}}
	assert.Equal(t, "Done.\n\nRest.\n", printed(outcome))

	outcome.DryRun = true
	assert.Equal(t, "Would do:\n  a\n  b\n\nRest.\n", printed(outcome))
	assert.Equal(t, "Nothing would change.\n", printed(report.Outcome{DryRun: true}))
}

func TestAVerdictFollowsItsWarningsAndProblems(t *testing.T) {
	warnings := []string{"odd"}
	assert.Equal(t, "warning: odd\nThe settings are valid.\n",
		printed(report.Validation{Valid: true, Warnings: warnings}))
	assert.Equal(t, "1 problem in the settings\n  hub: is missing\n",
		printed(report.Validation{Problems: fault.Problems{{Field: "hub", Message: "is missing"}}}))

	assert.Equal(t, "This is fit to be a worker's image.\n", printed(report.ImageCheck{Fit: true}))
	assert.Equal(t, "warning: odd\nbroken\n  mend it\nThis is not fit to be a worker's image.\n",
		printed(report.ImageCheck{Warnings: warnings, Problems: []*fault.Error{fault.New("broken", "mend it")}}))
}

func TestAnInvitationNamesEveryHubAndTheInvitingOneFirst(t *testing.T) {
	access := report.HubAccess{
		Hub:         "b:1",
		Hubs:        []string{"a:1", "b:1", "[2001:db8::1]:1"},
		Fingerprint: "sha256:new",
		Previous:    "sha256:old",
		Invite:      "secret",
	}
	assert.Equal(t, "echo secret | sudo wgjoin up --hub b:1 --hub a:1 --hub '[2001:db8::1]:1' "+
		"--hub-fingerprint sha256:new,sha256:old --invite-file -\n", printed(report.Invitation{HubAccess: access}))
	assert.Equal(t, "a:1,b:1,[2001:db8::1]:1", access.Addresses())
}

func TestAServersInvitationLeavesOnlyItsAddressToFillIn(t *testing.T) {
	access := report.HubAccess{Hub: "a:1", Fingerprint: "sha256:ab", Invite: "secret"}
	assert.Equal(t, "echo secret | sudo wgjoin hub join --hub a:1 --hub-fingerprint sha256:ab --invite-file - "+
		"--public-address ADDRESS\n", printed(report.ServerInvitation{HubAccess: access}))
	assert.Equal(t, "a:1", access.Addresses())
}

func TestInvitesShowTheirStateAndLimits(t *testing.T) {
	invites := report.Invites{
		{ID: "a", Used: 2, Ephemeral: true},
		{ID: "b", Uses: 1, Server: true, Expires: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)},
		{ID: "c", Uses: 1, Used: 1, Server: true, Spent: "used up"},
	}
	assert.Equal(t, `ID  STATE               USED      EXPIRES               EPHEMERAL
a   valid               2 of any  never                 true
b   valid for a server  0 of 1    2030-01-02T03:04:05Z  false
c   used up             1 of 1    never                 false
`, printed(invites))
}

func TestTheAWSIdentityIsJSONUnlessItIsADryRun(t *testing.T) {
	identity := report.AWSIdentity{Issuer: "https://a.test", Keys: json.RawMessage(`{"keys":[]}`)}
	var parsed map[string]json.RawMessage
	assert.NoError(t, json.Unmarshal([]byte(printed(identity)), &parsed))
	assert.JSONEq(t, `"https://a.test"`, string(parsed["issuer"]))
	assert.JSONEq(t, `{"keys":[]}`, string(parsed["jwks"]))

	identity.DryRun = true
	identity.Changes = []string{"restart k3s"}
	assert.Equal(t, "Would do:\n  restart k3s\n", printed(identity))
}
