//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// startHeldWorkers starts a worker for each of these named pipes. The pipe is the worker's config file, so the worker
// waits until releaseWorkers opens the pipe. The workers run at a low priority: a real hub and real AWS have machines
// of their own, and here they would otherwise get a two-hundredth of the cores.
func startHeldWorkers(b *testing.B, s *booter, pipes []string) []*lab.Process {
	var runs []*lab.Process
	for _, pipe := range pipes {
		_ = unix.Mkfifo(pipe, 0o600) // Several workers may share one pipe.
		host := s.network.NewHost(b, "ec2")
		host.PlayEC2(s.instance(s.userData))
		host.Must("rm", "/usr/local/bin/k3s")
		host.Must("wgjoin", "install", "--k3s-version", standin.Version, "--k3s-dir", s.release)
		runs = append(runs, host.Start("nice", "-n19", "wgjoin", "run", "--start-k3s=false", "--config", pipe))
	}
	for _, run := range runs {
		lab.Eventually(b, "a worker waits for its pipe", func() bool { return run.WaitsIn("wait_for_partner") })
	}
	return runs
}

// releaseWorkers lets the workers that wait for a pipe go on.
func releaseWorkers(b *testing.B, pipe string) {
	file, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	require.NoError(b, err)
	require.NoError(b, file.Close())
}

// timeJoins joins workers at once, or one after another. It returns the time until the last tunnel was up, and each
// handshake as it reached the hub's machine.
func timeJoins(b *testing.B, workers int, atOnce bool) (last time.Duration, handshakes []lab.Handshake) {
	s := newBooter(b)
	dir := b.TempDir()
	pipes := make([]string, workers)
	for i := range pipes {
		pipes[i] = filepath.Join(dir, fmt.Sprint(i))
		if atOnce {
			pipes[i] = pipes[0]
		}
	}
	runs := startHeldWorkers(b, s, pipes)
	seen := s.hub.WatchHandshakes()

	began := time.Now()
	for i, run := range runs {
		if i == 0 || !atOnce {
			releaseWorkers(b, pipes[i])
		}
		for !strings.Contains(run.Output(), "ready for k3s") {
			require.Less(b, time.Since(began), 3*time.Minute, "a worker does not join")
			time.Sleep(time.Millisecond)
		}
	}

	require.Len(b, seen(), workers)
	for _, h := range seen() {
		require.NotZero(b, h.Up)
		last = max(last, h.Up.Sub(began))
	}
	return last, seen()
}

func BenchmarkBurst(b *testing.B) {
	const workers = 200
	var together, inTurn []time.Duration
	var all []lab.Handshake
	for range 5 {
		b.Run("together", func(b *testing.B) {
			last, handshakes := timeJoins(b, workers, true)
			together = append(together, last)
			all = append(all, handshakes...)
		})
		b.Run("in-turn", func(b *testing.B) {
			last, _ := timeJoins(b, workers, false)
			inTurn = append(inTurn, last)
		})
	}

	var longest time.Duration
	var repeated, cookies int
	for _, h := range all {
		longest = max(longest, h.Up.Sub(h.Initiations[0]))
		if len(h.Initiations) > 1 {
			repeated++
		}
		cookies += h.Cookies
	}
	result("200 running workers behind one NAT: last tunnel up",
		fmt.Sprintf("together %s, one after another %s\n"+
			"   of %d handshakes together, the longest took %s and %d were begun again; cookies: %d",
			spread(together), spread(inTurn), len(all), longest.Round(time.Millisecond), repeated, cookies),
		"sooner together, and no 5 s retry", median(together) < median(inTurn) && longest < 5*time.Second)
}
