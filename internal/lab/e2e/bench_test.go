//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/wireguard"
)

// `make bench` runs each benchmark once. A benchmark takes its own samples, in turn with those of its baseline.
// A missed target is printed, and fails nothing.

// result prints a measurement, its target, and whether the target is met.
func result(measure, found, target string, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("\n>> %s\n   %s\n   target: %s: %s\n", measure, found, target, verdict)
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// spread describes samples by their median, their range and their number.
func spread(samples []time.Duration) string {
	unit := 100 * time.Microsecond
	if median(samples) > time.Second {
		unit = 10 * time.Millisecond
	}
	return fmt.Sprintf("%s (%s to %s, %d runs)",
		median(samples).Round(unit), slices.Min(samples).Round(unit), slices.Max(samples).Round(unit), len(samples))
}

// compare prints the ratio of two medians, which should not be above limit.
func compare(measure string, ours, baseline []time.Duration, limit float64) {
	ratio := float64(median(ours)) / float64(median(baseline))
	result(measure, fmt.Sprintf("wgjoin %s, recipe %s, ratio %.2f", spread(ours), spread(baseline), ratio),
		fmt.Sprint("at most ", limit), ratio <= limit)
}

func BenchmarkBinary(b *testing.B) {
	info, err := os.Stat(lab.Program("wgjoin"))
	require.NoError(b, err)
	fmt.Printf("\n>> Binary\n   %.1f MB\n", float64(info.Size())/1e6)
}

func BenchmarkInputSize(b *testing.B) {
	measureGrowth(b, "user data", sample.UserDataOfSize, func(data []byte) error {
		return settings.ParseUserData(data).Problems.Err()
	})
	measureGrowth(b, "a wg-quick file", sample.WGQuickOfSize, func(data []byte) error {
		_, err := wireguard.Parse(data)
		return err
	})
}

// measureGrowth times a parser on inputs of three sizes.
func measureGrowth(b *testing.B, name string, ofSize func(int) string, read func([]byte) error) {
	texts := [][]byte{[]byte(ofSize(1)), []byte(ofSize(10)), []byte(ofSize(100))}
	var samples [3][]time.Duration
	for range 51 {
		for i, text := range texts {
			runtime.GC() // No sample pays for the garbage of another.
			began := time.Now()
			require.NoError(b, read(text))
			samples[i] = append(samples[i], time.Since(began).Round(time.Microsecond))
		}
	}

	took := []time.Duration{median(samples[0]), median(samples[1]), median(samples[2])}
	growth := max(float64(took[1])/float64(took[0]), float64(took[2])/float64(took[1]))
	result("Reading "+name+" of 1, 10 and 100 times the size",
		fmt.Sprintf("%s: at most %.1f times as long at each step", took, growth),
		"linear, so below 15", growth < 15)
}
