package shareunit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/k3sconfig"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

func newMachine(t *testing.T, k3sConfig string) Machine {
	root := host.Root(t.TempDir())
	for _, path := range []string{host.HubConfig, k3sconfig.CAFile(k3s.DefaultDataDir)} {
		require.NoError(t, disk.Write(root.At(path), nil, 0o600))
	}
	require.NoError(t, disk.Write(root.At(k3s.DefaultConfig), []byte(k3sConfig), 0o600))
	return Machine{Root: root}
}

func TestAJoiningServerIsToldOnlyTheFlagsThatMustMatch(t *testing.T) {
	flags, move, err := newMachine(t, "node-name: first\ncluster-cidr: 10.52.0.0/16\n").Describe(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"--cluster-cidr=10.52.0.0/16"}, flags)
	assert.Equal(t, "on first: "+MoveToEtcd, move[0])

	_, _, err = newMachine(t, "disable-agent: true\n").Describe(t.Context())
	require.ErrorContains(t, err, "this server has no Node")
}

func TestAFailureIsToldOnceAndASuccessForgetsIt(t *testing.T) {
	m := newMachine(t, "")
	NoteResult(m.Root, fault.New("the disk is full", "free some"))
	failure := fault.From(m.takeFailure())
	assert.Equal(t, fault.Final, failure.Kind)
	assert.Equal(t, "on the first hub: the disk is full", failure.What)
	assert.Contains(t, failure.Fix, "free some\nthen run this again")
	assert.NoError(t, m.takeFailure())

	NoteResult(m.Root, fault.New("the disk is full", "free some"))
	NoteResult(m.Root, nil)
	assert.NoError(t, m.takeFailure())
}

func TestWithoutSystemdTheOperatorMustMove(t *testing.T) {
	require.ErrorContains(t, newMachine(t, "").Move(t.Context()), "run there `wgjoin hub share`")
}
