package netdump

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
)

func TestAnInterruptedDumpIsRepeatedButNotForEver(t *testing.T) {
	dumps := 0
	wholeAt := func(attempt int) func() ([]int, error) {
		dumps = 0
		return func() ([]int, error) {
			dumps++
			if dumps < attempt {
				return []int{1}, netlink.ErrDumpInterrupted
			}
			return []int{1, 2}, nil
		}
	}

	items, err := retryInterrupted(wholeAt(3))
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, items)
	assert.Equal(t, 3, dumps)

	_, err = retryInterrupted(wholeAt(100))
	require.ErrorIs(t, err, netlink.ErrDumpInterrupted)
	assert.Equal(t, dumpAttempts, dumps)
}
