package hub

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestTheCacheOfNodesIsGoneWithTheAPIAndAJoinBringsItBack(t *testing.T) {
	f := newFixture(t)
	f.watch(0)
	f.setAPIDown(true)
	require.Error(t, f.cache.Probe(t.Context()))
	_, current := f.cache.View()
	assert.False(t, current, "stale Nodes must not pass for current")

	f.setAPIDown(false)
	recovered := f.cache.Recovered()
	f.addInstance(protocol.NewKeys())
	<-recovered
	f.eventually("the cache has the new Node", f.cacheIsCurrent)
}
