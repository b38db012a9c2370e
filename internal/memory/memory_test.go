package memory

import (
	"fmt"
	"os"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

func TestASplurgeStopsTheCollectorWithinALimitAndThenRestartsIt(t *testing.T) {
	const percent, limit = "/gc/gogc:percent", "/gc/gomemlimit:bytes"
	before := metric(limit)
	end := Splurge()
	assert.EqualValues(t, -1, metric(percent))
	assert.EqualValues(t, 96<<20, metric(limit))
	end()
	assert.EqualValues(t, idleGCPercent, metric(percent))
	assert.Equal(t, before, metric(limit))
}

// mappedKB is the resident memory that files back, on a disk or in a tmpfs.
func mappedKB(t *testing.T) int {
	totals, err := os.ReadFile("/proc/self/smaps_rollup")
	require.NoError(t, err)
	field := func(name string) (kB int) {
		_, rest, _ := strings.Cut(string(totals), "\n"+name+":")
		_, err := fmt.Sscan(rest, &kB)
		require.NoError(t, err)
		return kB
	}
	return field("Rss") - field("Anonymous")
}

// inBinary has its first value in the binary's own pages.
var inBinary = [...]int{1, 2, 3}

func TestSettlingUnmapsTheBinaryAndLosesNothingThatWasWritten(t *testing.T) {
	inBinary[1] = 7
	before := mappedKB(t)
	Settle()
	assert.Less(t, mappedKB(t), before)
	assert.Equal(t, [...]int{1, 7, 3}, inBinary)
}
