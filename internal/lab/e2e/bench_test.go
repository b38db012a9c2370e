//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/imdsmock"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/wireguard"
)

// `make bench` runs each benchmark once. They take their own samples, in turn with their baseline.
// A miss fails nothing.

func result(measure, found, target string, met bool) {
	verdict := map[bool]string{true: "met", false: "MISSED"}[met]
	fmt.Printf("\n>> %s\n   %s\n   target: %s: %s\n", measure, found, target, verdict)
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func spread(samples []time.Duration) string {
	unit := 100 * time.Microsecond
	if median(samples) > time.Second {
		unit = 10 * time.Millisecond
	}
	return fmt.Sprintf("%s (%s to %s, %d runs)",
		median(samples).Round(unit), slices.Min(samples).Round(unit), slices.Max(samples).Round(unit), len(samples))
}

func compare(measure string, ours, baseline []time.Duration, most float64) {
	ratio := float64(median(ours)) / float64(median(baseline))
	result(measure, fmt.Sprintf("wgjoin %s, recipe %s, ratio %.2f", spread(ours), spread(baseline), ratio),
		fmt.Sprint("at most ", most), ratio <= most)
}

// recipe is the baseline at its best: k3s is on the disk, the keys are given, and nothing is checked.
func recipe(b *testing.B, hub *lab.Hub, imds string) string {
	return fmt.Sprintf(`#!/bin/bash
set -e
umask 077
cat >/etc/wireguard/wg0.conf <<END
[Interface]
PrivateKey = %s
Address = 10.207.200.2/16
MTU = 1420
[Peer]
PublicKey = %s
Endpoint = %s:51820
AllowedIPs = 10.207.0.0/16
PersistentKeepalive = 25
END
wg-quick up wg0
imds=%s/latest
header="X-aws-ec2-metadata-token: $(curl -sf -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' $imds/api/token)"
place=$(curl -sf -H "$header" -w / $imds/meta-data/{placement/availability-zone,instance-id})
address=$(curl -sf -H "$header" $imds/meta-data/public-ipv4)
cat >/etc/systemd/system/k3s-agent.service <<END
[Service]
Type=notify
Environment=K3S_URL=%s K3S_TOKEN=token
ExecStart=/usr/local/bin/k3s agent --kubelet-arg=provider-id=aws:///${place%%/} \
  --node-ip=10.207.200.2 --node-external-ip=$address --flannel-iface=wg0
KillMode=process
Delegate=yes
[Install]
WantedBy=multi-user.target
END
systemctl enable --now --no-block k3s-agent
`, lab.NewKey(b), hub.Device("wg0").PublicKey, lab.ServerAddress, imds, lab.ServerURL)
}

// stampingK3s notes when it is started as an agent, and goes no further.
const stampingK3s = `#!/bin/bash
[ "$1" = agent ] || exec /usr/local/lib/k3s "$@"
echo $EPOCHREALTIME >/run/executed
read -r uptime _ </proc/uptime
echo "k3s executed at $uptime" >/dev/console
exec sleep infinity
`

// booter times first boots of containers against one hub.
type booter struct {
	b        *testing.B
	network  *lab.Network
	hub      *lab.Hub
	userData string
	release  string
	count    int
}

func newBooter(b *testing.B) *booter {
	s := &booter{b: b, network: lab.NewNetwork(b), release: b.TempDir()}
	s.network.OnDisk = true
	s.hub = s.network.NewHub(b)
	s.hub.K3s.Await("k3s agent is up and running")
	s.userData = s.hub.Must("wgjoin", "hub", "user-data")
	writeRelease(b, s.release, []byte(stampingK3s))
	return s
}

func (s *booter) instance(userData string) *imdsmock.Mock {
	s.count++
	id := fmt.Sprintf("i-%017x", s.count)
	return vmInstance(id, userData).Set("public-ipv4", "198.51.100.1").SetRole(s.hub.STS.Assume(lab.Role, id))
}

func (s *booter) time(withWgjoin bool, delay time.Duration) time.Duration {
	b := s.b
	m := newMachine(b, s.network, "ip-172-31-6-6", false)
	m.Bake("/usr/local/bin/k3s", stampingK3s, 0o755)
	m.PointAtIMDS()
	start := recipe(b, s.hub, lab.IMDSEndpoint)
	if withWgjoin {
		run(b, ".", lab.Program("wgjoin"), "install", "--root", m.Disk("/"), "--cloud=aws",
			"--k3s-version", standin.Version, "--k3s-dir", s.release)
		require.NoError(b, os.Remove(m.Disk("/etc/systemd/system/multi-user.target.wants/wgjoin.service")))
		start = "systemctl start wgjoin"
	}
	m.Bake("/root/start", "echo $EPOCHREALTIME >/run/began\n"+start, 0o700)
	m.Boot()
	defer m.PowerOff()
	m.Serve(lab.IMDSEndpoint[len("http://"):], s.instance(s.userData))
	if delay > 0 {
		m.Delay(delay)
	}
	// Neither side shares the cores with the boot, or with our looking.
	m.Must("sh", "-c", "systemctl is-system-running --wait; sync; sleep 0.3")
	m.Must("bash", "/root/start")
	time.Sleep(300 * time.Millisecond)
	lab.Eventually(b, "k3s is executed", func() bool { return m.Read("/run/executed") != "" })
	seconds := func(path string) float64 {
		value, err := strconv.ParseFloat(strings.TrimSpace(m.Read(path)), 64)
		require.NoError(b, err)
		return value
	}
	if testing.Verbose() && withWgjoin {
		b.Log(m.Read("/run/began"), m.Must("journalctl", "-o", "short-unix", "-n", "25"), m.Read("/run/executed"))
	}
	return time.Duration((seconds("/run/executed") - seconds("/run/began")) * float64(time.Second))
}

func BenchmarkFirstBoot(b *testing.B) {
	s := newBooter(b)
	const delay = 100 * time.Millisecond
	var ours, baseline, delayed []time.Duration
	for range 45 { // The kernel's waits spread the samples widely.
		ours = append(ours, s.time(true, 0))
		baseline = append(baseline, s.time(false, 0))
		delayed = append(delayed, s.time(true, delay))
	}
	compare("Baked image, first boot: systemctl start to k3s executed", ours, baseline, 0.6)

	trips := float64(median(delayed)-median(ours)) / float64(delay)
	result("Sequential round trips to the VPS",
		fmt.Sprintf("%.1f: %s with %s of delay", trips, spread(delayed), delay), "at most 8", trips <= 8)
}

func BenchmarkBinary(b *testing.B) {
	info, err := os.Stat(lab.Program("wgjoin"))
	require.NoError(b, err)
	fmt.Printf("\n>> Binary\n   %.1f MB\n", float64(info.Size())/1e6)
}

func BenchmarkInputSize(b *testing.B) {
	for _, input := range []struct {
		name string
		make func(size int) string
		read func([]byte) error
	}{
		{"user data", sample.UserDataOfSize, func(data []byte) error {
			return settings.ParseUserData(data).Problems.Err()
		}},
		{"a wg-quick file", sample.WGQuickOfSize, func(data []byte) error {
			_, err := wireguard.Parse(data)
			return err
		}},
	} {
		texts := [][]byte{[]byte(input.make(1)), []byte(input.make(10)), []byte(input.make(100))}
		var samples [3][]time.Duration
		for range 51 {
			for i, text := range texts {
				runtime.GC() // None pays for the garbage of another.
				began := time.Now()
				require.NoError(b, input.read(text))
				samples[i] = append(samples[i], time.Since(began).Round(time.Microsecond))
			}
		}
		took := []time.Duration{median(samples[0]), median(samples[1]), median(samples[2])}
		growth := max(float64(took[1])/float64(took[0]), float64(took[2])/float64(took[1]))
		result("Reading "+input.name+" of 1, 10 and 100 times the size",
			fmt.Sprintf("%s: at most %.1f times as long at each step", took, growth),
			"linear, so below 15", growth < 15)
	}
}
