package registry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func taints(texts ...string) (marks kube.LabelsAndTaints) {
	for _, text := range texts {
		marks.Taints = append(marks.Taints, kube.ParseTaint(text))
	}
	return marks
}

func TestANodeCanNeverChangeATaintThatWasThereBeforeItNamedIt(t *testing.T) {
	some := rapid.SliceOfN(rapid.SampledFrom([]string{
		"theirs=1:NoSchedule", "theirs=2:NoSchedule", "theirs:NoExecute", "own=1:NoSchedule", "own=2:NoSchedule",
	}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		a := invited("a")
		r, marks := admitted(t, inviting(Invite{}), a), taints("theirs=1:NoSchedule")
		for range 4 {
			change := protocol.LabelChange{
				Set: protocol.LabelsAndTaints{Taints: some.Draw(t, "set")}, Drop: protocol.LabelsAndTaints{Taints: some.Draw(t, "drop")},
			}
			r = r.NoteChange(a.Key, change, marks, now)
			l, _ := r.Leases.Get(a.Key)
			marks, _ = l.Changing(marks, change)
			require.Contains(t, marks.Taints, kube.ParseTaint("theirs=1:NoSchedule"))
		}
	})
}

func TestSavedMarksWaitForTheSameMachineAndForAMonth(t *testing.T) {
	lease := func(a Applicant) Lease {
		l, _ := admitted(t, inviting(Invite{}), a).Leases.Get(a.Key)
		return l
	}
	newKey := func(a Applicant) Applicant { return with(a, func(a *Applicant) { a.Key = "new" }) }
	for name, c := range map[string]struct {
		left, came Applicant
		after      time.Duration
		gets       bool
	}{
		"by its key":                  {invited("a"), invited("a"), returnWindow - 1, true},
		"by its role, with a new key": {proven("a"), newKey(proven("a")), 0, true},
		"another with its name":       {invited("a"), newKey(invited("a")), 0, false},
		"an invitee, for an instance": {proven("a"), newKey(invited("a")), 0, false},
		"too late":                    {invited("a"), invited("a"), returnWindow, false},
	} {
		r := Records{}.SaveMarks(lease(c.left), kube.LabelsAndTaints{Cordoned: true}, now)
		_, gets := r.MarksFor(lease(c.came), now.Add(c.after))
		assert.Equal(t, c.gets, gets, name)
	}

	kept := lease(proven("a")).With(func(l *Lease) { l.Ephemeral = false })
	back, _ := admitted(t, inviting(Invite{}).SaveMarks(kept, kube.LabelsAndTaints{}, now), newKey(proven("a"))).ByName("a")
	assert.False(t, back.Ephemeral, "`hub keep` outlasts a new key")

	var r Records
	for i := range maxSavedMarks + 10 {
		r = r.SaveMarks(Lease{Member: Member{Name: fmt.Sprint(i)}}, kube.LabelsAndTaints{Cordoned: true},
			now.Add(time.Duration(i)))
	}
	assert.Equal(t, maxSavedMarks, r.Marks.Len())
	assert.False(t, r.Marks.Has("9"))
}

func TestPeersAndLeasesNeverShareAnAddressOrAKey(t *testing.T) {
	r, err := inviting(Invite{}).AddPeer("laptop", "wg-laptop", pool, now)
	require.NoError(t, err)
	r = admitted(t, r, invited("a"), invited("b"), invited("c"), invited("d"))
	_, err = r.AddPeer("phone", "wg-phone", pool, now)
	assert.True(t, fault.Has(err, protocol.PoolFull))
	_, _, err = r.Admit(invited("laptop"), pool, now)
	assert.True(t, fault.Has(err, protocol.KeyTaken))

	address := r.AddressOf("wg-laptop")
	r, err = r.RemovePeer("laptop")
	require.NoError(t, err)
	assert.False(t, r.AddressOf("wg-laptop").IsValid())
	assert.Equal(t, address, admitted(t, r, invited("e")).AddressOf("wg-e"))
}

func TestAStoryIsBoundedAndOutlastsTheStepsOfARetry(t *testing.T) {
	long := strings.Repeat("\x1b\n€", 5000)
	told := &protocol.JoinReport{
		WGJoinVersion: long, InstanceType: long, Zone: long, Failure: &fault.Error{What: long, Why: long, Fix: long},
		Log:   slices.Repeat([]string{"token=hunter2 " + long}, 99),
		Steps: slices.Repeat([]protocol.StepTime{{Name: progress.Step(long)}}, 99),
	}
	l := Lease{}.Reported(protocol.Report{Step: progress.Verify, Error: "no", Join: told})
	stored, err := json.Marshal(l)
	require.NoError(t, err)
	assert.Less(t, len(stored), 12<<10)
	assert.NotRegexp(t, `hunter2|\\u001b|\\n`, string(stored))
	assert.Same(t, l.LastJoin, l.Reported(protocol.Report{Step: progress.Tunnel, Join: &protocol.JoinReport{}}).LastJoin)
	assert.Nil(t, l.Reported(protocol.Report{Joined: true, Join: &protocol.JoinReport{}}).LastJoin.Failure)
}

func TestAJoinCountsAsFailingWhileItErrsOrStallsAndForAnHourAfter(t *testing.T) {
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	for want, members := range map[bool][]Member{
		true: {
			{State: Joining, Enrolled: now, Error: "no"}, {State: Joining, Enrolled: ago(6 * time.Minute)},
			{State: Refused, Ended: ago(59 * time.Minute)}, {State: Gone, Cause: Expired, Ended: now},
			{State: Gone, Cause: Terminated, Ended: now}, {State: NotReady, Error: "no"},
		},
		false: {
			{State: Joining, Enrolled: ago(4 * time.Minute)}, {State: Refused, Ended: ago(time.Hour)},
			{State: NotReady},
			{State: Gone, Cause: Terminated, Joined: now, Ended: now}, {State: Gone, Cause: SaidGoodbye, Ended: now},
			{State: Ready, Error: "a typo, and the last good settings"},
		},
	} {
		for _, m := range members {
			assert.Equal(t, want, m.Failing(now), "%+v", m)
		}
	}
}
