package cluster

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestOnlyAChangeOfWhatIsJudgedIsNews(t *testing.T) {
	last := lastSeen{}
	assert.True(t, last.update("a", &kube.Node{Name: "a"}))
	assert.False(t, last.update("a", &kube.Node{Name: "a"}))
	assert.True(t, last.update("a", &kube.Node{Name: "a", Ready: true}))
	assert.True(t, last.update("a", nil))
	assert.Empty(t, last)
}

func TestAK3sThatHasYetToStartIsUnavailableAndNotEmpty(t *testing.T) {
	cache := NewCache(func() (*kube.Client, error) { return nil, fs.ErrNotExist })
	require.ErrorIs(t, cache.Probe(t.Context()), fs.ErrNotExist)
	_, current := cache.View()
	assert.False(t, current)

	_, err := cache.Inventory(t.Context())
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.True(t, fault.Has(err, protocol.Unavailable))
	assert.Empty(t, cache.K3sVersion(t.Context()))
}
