package state

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

const format1 = "../../../testdata/format-1"

func TestANodeOfFormat1OpensWhole(t *testing.T) {
	saved, err := ReadNode(format1)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, format1+host.NodeState), saved)
}

func TestAnEnrolmentOfFormat1OpensWholeAndHasARosterOfOne(t *testing.T) {
	saved, err := ReadEnrolment(format1)
	require.NoError(t, err)
	sample.AssertWhole(t, sample.Read(t, format1+EnrolmentFile), saved)
	assert.Equal(t, []netip.Addr{netip.MustParseAddr("10.207.0.1")}, saved.Lease.AllHubs().Addresses())
	assert.Equal(t, []string{"vps.example.com:51820"}, saved.Named())
}

func TestStateThatCannotBeTrustedSaysWhatToDoAndIsNotReplaced(t *testing.T) {
	root := host.Root(t.TempDir())
	for text, want := range map[string]string{
		"":                      "is damaged",
		`{"version": 1, "node-`: "is damaged",
		`{"version": 99}`:       "upgrade wgjoin",
	} {
		require.NoError(t, disk.Write(root.At(host.NodeState), []byte(text), 0o600))
		_, err := ReadNode(root)
		require.ErrorContains(t, err, want)

		require.ErrorContains(t, UpdateNode(root, func(node *Node) { node.Version = Version }), want)
		assert.Equal(t, text, string(sample.Read(t, root.At(host.NodeState))))
	}
}

func TestAnEnrolmentWithoutItsKeysIsDamaged(t *testing.T) {
	root := host.Root(t.TempDir())
	require.NoError(t, WriteEnrolment(root, Enrolment{Version: Version}))
	_, err := ReadEnrolment(root)
	require.ErrorContains(t, err, "is damaged")
}

func TestAnUpdateKeepsWhatItDoesNotChange(t *testing.T) {
	root := host.Root(t.TempDir())
	require.NoError(t, WriteNode(root, Node{Version: Version, Name: "n"}))
	require.NoError(t, UpdateNode(root, func(node *Node) { node.UID = "u" }))

	node, err := ReadNode(root)
	require.NoError(t, err)
	assert.Equal(t, Node{Version: Version, Name: "n", UID: "u"}, node)
}

func TestOneNamedHubIsSavedWithoutAList(t *testing.T) {
	several := Enrolment{}.WithNamed([]string{"a:1", "b:1"})
	assert.Equal(t, Enrolment{Hub: "a:1", Hubs: []string{"a:1", "b:1"}}, several)
	assert.Equal(t, Enrolment{Hub: "b:1"}, several.WithNamed([]string{"b:1"}))
	assert.Empty(t, Enrolment{}.Named())
}

func TestOnlyTheKeysGoAlongToAnotherCluster(t *testing.T) {
	lease := &protocol.Lease{Peers: []protocol.Peer{{Endpoint: "moved:1"}}}
	saved := Enrolment{Keys: protocol.NewKeys(), Hub: "a:1", Lease: lease, Token: "token"}
	fingerprints := []protocol.Fingerprint{"f"}

	assert.Same(t, lease, saved.ForSettings([]string{"a:1"}, fingerprints).Lease)
	assert.Same(t, lease, saved.ForSettings([]string{"moved:1"}, fingerprints).Lease)
	assert.Equal(t, Enrolment{Keys: saved.Keys, Hub: "other:1", Fingerprints: fingerprints},
		saved.ForSettings([]string{"other:1"}, fingerprints))
}
