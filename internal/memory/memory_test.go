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

func residentFileKB(t *testing.T) (kB int) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), "RssFile:")
	_, err = fmt.Sscan(rest, &kB)
	require.NoError(t, err)
	return kB
}

// inBinary has its first value in the binary's own pages.
var inBinary = [...]int{1, 2, 3}

func TestSettlingUnmapsTheBinaryAndLosesNothingThatWasWritten(t *testing.T) {
	inBinary[1] = 7
	before := residentFileKB(t)
	Settle()
	assert.Less(t, residentFileKB(t), before)
	assert.Equal(t, [...]int{1, 7, 3}, inBinary)
}
