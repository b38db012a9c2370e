package server

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/hub/shareunit"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/systemd"
)

func externalStore(m *machine) { m.write(k3s.DefaultConfig, "datastore-endpoint: postgres://db\n") }

func unmanagedK3s(m *machine) { m.unmanaged = true }

func TestShare(t *testing.T) {
	const risk = "This will move k3s to etcd, for good."
	steps := []string{shareunit.MoveToEtcd, shareunit.AwaitEtcd, shareunit.MoveAddons, shareunit.MoveRecords}
	runCases(t, []planCase{
		{name: "takes every step", want: want{changes: steps, risks: risk}},
		{
			name:  "makes no second backup after a run that was cut short",
			given: func(m *machine) { m.write(etcdPath, etcdDropIn) },
			want:  want{changes: steps[1:], risks: risk},
		},
		{name: "has nothing to do once the records are in the cluster", given: func(m *machine) { m.addHubs() }},
		{
			name: "does not stop one of several servers that lacks a quorum",
			given: func(m *machine) {
				m.addHubs("b")
				m.records.Roster.Quorum = new(false)
			},
			want: want{changes: steps[1:], risks: risk},
		},
		{
			name: "refuses before the move if the autoscaler's manifest is damaged",
			given: func(m *machine) {
				m.write("/var/lib/rancher/k3s/server/manifests/wgjoin-autoscaler.yaml", "kind: [")
			},
			want: want{refusal: "cannot move"},
		},
		{name: "refuses if the hub cannot tell", given: silent, want: want{refusal: cannotTell}},
		{name: "refuses a database elsewhere", given: externalStore, want: want{refusal: "embedded etcd"}},
		{name: "refuses a k3s that it cannot stop", given: unmanagedK3s, want: want{refusal: "stop it first"}},
	}, aHub, func(m *machine, _ planCase) (plan.Plan, error) { return planShare(m.survey(), m.options) })
}

func TestAJoiningServerIsToldTheRealPlanOfTheMove(t *testing.T) {
	m := newHub(t)
	for range 2 {
		p, err := planShare(m.survey(), m.options)
		require.NoError(t, err)
		_, move, err := shareunit.Machine{Root: m.root}.Describe(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "on vps: "+strings.Join(plan.Lines(p.Changes), "\non vps: "), strings.Join(move, "\n"))
		m.write(etcdPath, etcdDropIn)
	}
}

func TestAServersInvite(t *testing.T) {
	runCases(t, []planCase{
		{
			name:  "leaves the unit, and forgets an old failure",
			given: func(m *machine) { m.write(shareunit.FailureFile, "{}") },
			want: want{changes: []string{
				"write /etc/systemd/system/wgjoin-hub-share.service", "reload systemd",
				"remove " + shareunit.FailureFile,
			}},
		},
		{name: "needs no unit once the records are in the cluster", given: func(m *machine) { m.addHubs() }},
		{name: "leaves no unit without systemd", given: withoutSystemd},
		{name: "refuses if the hub cannot tell", given: silent, want: want{refusal: cannotTell}},
		{name: "refuses a database elsewhere", given: externalStore, want: want{refusal: "embedded etcd"}},
	}, aHub, func(m *machine, _ planCase) (plan.Plan, error) {
		changes, err := shareUnitChanges(m.survey())
		return plan.Plan{Changes: changes}, err
	})
}

func TestABackupWithK3s(t *testing.T) {
	pause := []string{"stop k3s, back the server up, and start k3s"}
	runCases(t, []planCase{
		{name: "pauses k3s", want: want{changes: pause}},
		{name: "needs no answer from the hub's roster", given: silent, want: want{changes: pause}},
		{
			name:  "does not start a k3s that is stopped",
			given: func(m *machine) { m.k3s = systemd.State{} },
			want:  want{changes: []string{"back the server up"}},
		},
		{
			name: "warns of a config that it may lack",
			given: func(m *machine) {
				m.write(k3sUnitPath, installerUnit+"Environment=K3S_CONFIG_FILE=/srv/k3s.yaml\n")
			},
			want: want{changes: pause, warning: "/srv/k3s.yaml; see that it is in the backup"},
		},
		{name: "refuses a database elsewhere", given: externalStore, want: want{refusal: "cannot back up"}},
		{name: "refuses a k3s that it cannot stop", given: unmanagedK3s, want: want{refusal: "stop it first"}},
	}, aHub, func(m *machine, _ planCase) (plan.Plan, error) { return planBackup(m.survey(), m.options, io.Discard) })
}
