package fault

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFaultKeepsItsCause(t *testing.T) {
	cause := &fs.PathError{Op: "open", Path: "/etc/wgjoin/config.yaml", Err: fs.ErrPermission}
	for name, err := range map[string]error{
		"Wrap":    Wrap(cause, "cannot read the settings", "run this as root"),
		"Because": Usage("cannot read the settings", "run this as root").Because(cause),
		"From":    From(fmt.Errorf("config: %w", Wrap(cause, "cannot read the settings", "run this as root"))),
	} {
		require.ErrorIs(t, err, fs.ErrPermission, name)
		found, _ := errors.AsType[*fs.PathError](err)
		assert.Same(t, cause, found, name)
		assert.Contains(t, err.Error(), "cannot read the settings\n  "+cause.Error()+"\n  run this as root", name)
	}
	require.ErrorIs(t, From(cause), fs.ErrPermission)
}

func TestTheOutermostFaultDecidesKindAndCode(t *testing.T) {
	err := Wrap(Refusal(WrongHub, "another hub answers", ""), "cannot ask the hub", "")
	assert.False(t, Lasts(err))
	assert.False(t, Has(err, WrongHub))
	assert.True(t, Lasts(fmt.Errorf("enrol: %w", Refusal(WrongHub, "another hub answers", ""))))
	assert.False(t, Lasts(nil))
}

func TestBecauseLeavesASharedFaultAsItWas(t *testing.T) {
	shared := New("the hub is busy", "wait")
	assert.Equal(t, "disk full", shared.Because(errors.New("disk full")).Why)
	assert.Equal(t, New("the hub is busy", "wait"), shared)
}

func TestAFaultsJSONHasTheCauseAsTextOnly(t *testing.T) {
	data, err := json.Marshal(Refusal(NoHub, "no answer", "open the port").Because(errors.New("timeout")))
	require.NoError(t, err)
	assert.JSONEq(t,
		`{"kind": "final", "code": "no-hub", "what": "no answer", "why": "timeout", "fix": "open the port"}`,
		string(data))
}

func TestProblemsAreReportedTogetherAsInvalid(t *testing.T) {
	var problems Problems
	problems.Add("server", "", nil)
	require.NoError(t, problems.Err())

	problems.Add("token", "config.yaml:3", errors.Join(errors.New("is empty"), fs.ErrNotExist))
	failure := From(problems.Err())
	assert.Equal(t, Invalid, failure.Kind)
	assert.Equal(t, "2 problems in the settings", failure.What)
	assert.Equal(t, "token (config.yaml:3): is empty\ntoken (config.yaml:3): file does not exist", failure.Why)
	assert.True(t, Caused(problems[1], fs.ErrNotExist))
}
