package directory

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/hub/registry"
)

func TestABurstOfJoinsWaitsUntilItEndsOrAWorkerLeaves(t *testing.T) {
	var burst Burst
	var r registry.Records
	now := start
	joined := 0
	holds := func(joins int) bool {
		for range joins {
			joined++
			r = with(r, joined, fmt.Sprint("n", joined))
		}
		now = now.Add(time.Second)
		return burst.Holds(r, now)
	}
	assert.False(t, holds(100), "the members that a hub starts with")
	assert.False(t, holds(burstSize-1))
	assert.True(t, holds(burstSize))
	assert.False(t, holds(0))

	assert.True(t, holds(20))
	r = without(r, 1)
	assert.False(t, holds(20))
	r = with(r, 2, "another")
	assert.False(t, holds(20), "an address has a new holder")

	for range maxHold / time.Second {
		assert.True(t, holds(20))
	}
	assert.False(t, holds(20))
}
