//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
)

// enroller calls a hub from 32 connections at a time, a new one for each node.
type enroller struct {
	b      *testing.B
	host   *lab.Host
	access report.HubAccess
	count  int
}

// enrol returns the leases a second. The callers' keys are made beforehand.
func (e *enroller) enrol(nodes int) (rate float64) {
	callers := make([]*lab.Caller, nodes)
	for i := range callers {
		callers[i] = e.host.NewCaller(e.access, fmt.Sprint("n", e.count))
		callers[i].Request.ProviderID = fmt.Sprint("aws:///external/n", e.count)
		e.count++
	}
	var group errgroup.Group
	group.SetLimit(32)
	began := time.Now()
	for _, c := range callers {
		group.Go(func() error {
			_, err := c.Ask()
			return err
		})
	}
	require.NoError(e.b, group.Wait())
	return float64(nodes) / time.Since(began).Seconds()
}

func newEnroller(b *testing.B, network *lab.Network, hub *lab.Hub) *enroller {
	return &enroller{b: b, host: network.NewHost(b, "callers"), access: lab.Ask[report.HubAccess](hub, "invite", "--uses=0")}
}

func BenchmarkEnrolments(b *testing.B) {
	network := lab.NewNetwork(b)
	network.OnDisk = true
	e := newEnroller(b, network, network.NewHub(b))
	// Each window has its size in the middle.
	early := e.enrol(1000)
	e.enrol(3500)
	late := e.enrol(1000)
	result("Enrolments a second, durable, with the in-memory API", fmt.Sprintf("%.0f around 500 leases, %.0f around 5,000, ratio %.2f", early, late, late/early),
		"at least 200, and a ratio of at least 0.7", min(early, late) >= 200 && late/early >= 0.7)
}

func BenchmarkEnrolmentsWithARealAPIServer(b *testing.B) {
	network := lab.NewNetwork(b)
	vps := newMachine(b, network, "vps", true)
	vps.Bake("/etc/rancher/k3s/config.yaml", "disable-agent: true\n", 0o600)
	vps.Boot()
	hub, _ := vps.initHub()
	fmt.Printf("\n>> Enrolments a second, with kube-apiserver and etcd\n   %.0f around 500 leases\n", newEnroller(b, network, hub).enrol(1000))
}

// held is workers that run, each waiting to open its config file, which is a pipe. They give way to the hub and the mocks, which really have machines of their own.
func held(b *testing.B, s *booter, pipes []string) (hosts []*lab.Host, runs []*lab.Process) {
	for _, pipe := range pipes {
		_ = unix.Mkfifo(pipe, 0o600) // Several may share one.
		host := s.network.NewHost(b, "ec2")
		host.PlayEC2(s.instance(s.userData))
		host.Must("rm", "/usr/local/bin/k3s")
		host.Must("wgjoin", "install", "--k3s-version", standin.Version, "--k3s-dir", s.release)
		hosts = append(hosts, host)
		runs = append(runs, host.Start("nice", "-n19", "wgjoin", "run", "--start-k3s=false", "--config", pipe))
	}
	for _, run := range runs {
		lab.Eventually(b, "a worker waits for its pipe", func() bool { return run.WaitsIn("wait_for_partner") })
	}
	return hosts, runs
}

func release(b *testing.B, pipe string) {
	file, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	require.NoError(b, err)
	require.NoError(b, file.Close())
}

func lastHandshake(hub *lab.Hub, began time.Time) (last time.Duration) {
	for _, m := range hub.Leases() {
		last = max(last, m.Handshake.Sub(began))
	}
	return last
}

// longestHandshake is the most that any worker waited from the end of its tunnel step to its last handshake.
func longestHandshake(b *testing.B, hub *lab.Hub, hosts []*lab.Host) (longest time.Duration) {
	leases := hub.Leases()
	for _, host := range hosts {
		var record struct {
			Join report.Join
			Node struct {
				Name string `json:"node-name"`
			}
		}
		require.NoError(b, json.Unmarshal([]byte(host.Read("/run/wgjoin/last-join.json")), &record))
		up := record.Join.Began
		for _, step := range record.Join.Steps {
			if up = up.Add(time.Duration(step.Seconds * float64(time.Second))); step.Name == progress.Tunnel {
				break
			}
		}
		longest = max(longest, leases[record.Node.Name].Handshake.Sub(up))
	}
	return longest
}

func BenchmarkBurst(b *testing.B) {
	const workers = 200
	var together, inTurn []time.Duration
	var longest time.Duration
	measure := func(b *testing.B, atOnce bool) {
		s, dir := newBooter(b), b.TempDir()
		pipes := make([]string, workers)
		for i := range pipes {
			if pipes[i] = filepath.Join(dir, fmt.Sprint(i)); atOnce {
				pipes[i] = pipes[0]
			}
		}
		hosts, runs := held(b, s, pipes)
		began := time.Now()
		for i, run := range runs {
			if i == 0 || !atOnce {
				release(b, pipes[i])
			}
			for !strings.Contains(run.Output(), "ready for k3s") {
				require.Less(b, time.Since(began), 3*time.Minute, run.Output())
				time.Sleep(time.Millisecond)
			}
		}
		if last := lastHandshake(s.hub, began); atOnce {
			together, longest = append(together, last), max(longest, longestHandshake(b, s.hub, hosts))
		} else {
			inTurn = append(inTurn, last)
		}
	}
	for range 3 {
		b.Run("together", func(b *testing.B) { measure(b, true) })
		b.Run("in-turn", func(b *testing.B) { measure(b, false) })
	}
	result("200 running workers behind one NAT: last tunnel up",
		fmt.Sprintf("together %s, one after another %s; longest wait for a handshake %s", spread(together), spread(inTurn), longest.Round(time.Millisecond)),
		"sooner together, and no 5 s retry", median(together) < median(inTurn) && longest < 5*time.Second)
}
