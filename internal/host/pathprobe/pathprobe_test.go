package pathprobe

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// searchOver returns a search over a path that carries packets of up to limit bytes, and loses the first few.
func searchOver(mtu, limit, lost int) *sizeSearch {
	replies := make(chan int, 1000)
	send := func(size int) {
		lost--
		if lost < 0 && size <= limit {
			replies <- size
		}
	}
	return &sizeSearch{mtu: mtu, send: send, replies: replies}
}

func TestTheSearchFindsTheLargestSizeThatComesBack(t *testing.T) {
	tests := []struct {
		name             string
		mtu, limit, lost int
		want             int
		took             time.Duration
	}{
		{name: "a wide path", mtu: 1420, limit: 1420, want: 1420},
		{name: "a lossy path", mtu: 1420, limit: 1420, lost: 6, want: 1420, took: 750 * time.Millisecond},
		{name: "a narrow path", mtu: 1420, limit: 1300, want: 1296, took: 3750 * time.Millisecond},
		{name: "a jumbo MTU on Ethernet", mtu: 8920, limit: 1420, want: 1408, took: 3750 * time.Millisecond},
		{name: "a path below the ladder", mtu: 1420, limit: 500, want: 64, took: 3750 * time.Millisecond},
		{name: "a silent host", mtu: 1420, want: 0, took: 2 * time.Second},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				size, err := searchOver(test.mtu, test.limit, test.lost).run(t.Context())
				require.NoError(t, err)
				assert.Equal(t, test.want, size)
				assert.Equal(t, test.took, time.Since(began))
			})
		})
	}
}

func TestOtherTrafficEndsTheWaitForASilentHostButNotForANarrowPath(t *testing.T) {
	for limit, want := range map[int]int{0: 0, 1300: 1296} {
		synctest.Test(t, func(t *testing.T) {
			proven := make(chan struct{})
			time.AfterFunc(100*time.Millisecond, func() { close(proven) })
			search := searchOver(1420, limit, 0)
			search.proven = proven

			began := time.Now()
			size, err := search.run(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, size)
			assert.Equal(t, limit == 0, time.Since(began) == 100*time.Millisecond)
		})
	}
}

func TestASearchThatIsCutShortGivesNoSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		size, err := searchOver(1420, 1300, 0).run(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, size)
	})
}
