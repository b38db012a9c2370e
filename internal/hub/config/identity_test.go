package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/host"
)

func TestAnOldKeyServesUntilItIsRetired(t *testing.T) {
	first := NewIdentity("")
	rotated := first.Rotated()
	retired := rotated.WithoutPrevious()
	old := first.Keys.Fingerprint()

	assert.True(t, rotated.Serves(old))
	assert.False(t, retired.Serves(old))
	assert.True(t, retired.HasHad(old))
	assert.True(t, retired.Serves(rotated.Keys.Fingerprint()))
	assert.False(t, retired.Serves(""))
}

func TestOnlyALaterStateSucceedsAnIdentity(t *testing.T) {
	first := NewIdentity("")
	rotated := first.Rotated()
	history := []Identity{first, rotated, rotated.WithoutPrevious()}
	for i, identity := range history {
		for j, other := range history {
			assert.Equal(t, i > j, identity.Succeeds(other), "%d after %d", i, j)
		}
	}
	assert.False(t, NewIdentity("").Succeeds(first))
}

func TestAHubGetsANewWireGuardKeyOnlyWhenItFollowsARotation(t *testing.T) {
	leader := NewIdentity("")
	assert.Empty(t, leader.Shared().Keys.WireGuard)
	follower := NewIdentity("").WithShared(leader.Shared())
	assert.True(t, follower.Agrees(leader))
	assert.NotEqual(t, leader.PublicKey(), follower.PublicKey())

	leader = leader.Rotated()
	assert.False(t, follower.Agrees(leader))
	afterRotation := follower.Following(leader.Shared())
	assert.True(t, afterRotation.Agrees(leader))
	assert.NotEqual(t, follower.PublicKey(), afterRotation.PublicKey())

	afterRetirement := afterRotation.Following(leader.WithoutPrevious().Shared())
	assert.Equal(t, afterRotation.PublicKey(), afterRetirement.PublicKey())
}

func TestKeysAreReadBackUnlessOneIsCutShort(t *testing.T) {
	root := host.Root(t.TempDir())
	_, found, err := ReadIdentity(root)
	require.NoError(t, err)
	assert.False(t, found)

	identity := NewIdentity("").Rotated()
	require.NoError(t, identity.Save(root))
	read, found, err := ReadIdentity(root)
	require.NoError(t, err)
	assert.True(t, found)
	assert.Equal(t, identity, read)

	identity.Previous.TLS = identity.Previous.TLS[1:]
	require.NoError(t, identity.Save(root))
	_, _, err = ReadIdentity(root)
	require.ErrorContains(t, err, "keys.json is damaged")
}
