package quick

import (
	"encoding/json"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Each example starts programs, so the tests take only a few, from fixed seeds. Each runs on what the last has left.
const examples = 8

func someOf(flags ...string) *rapid.Generator[[]string] {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(flags), 0, 3, rapid.ID)
}

func TestAWorkersPlanThatWasAppliedIsEmptyTheSecondTime(t *testing.T) {
	w := newWorker(t)
	settings := someOf("--wg-mtu=1300", "--firewall=false", "--node-label=a=1", "--node-taint=b:NoSchedule",
		"--node-external-ip=198.51.100.4", "--provider-id=none", "--kubelet-arg=v=2")
	for seed := range examples {
		flags := settings.Example(seed)
		run := w.joined(flags...)

		var plan report.Plan
		dryRun := []string{"wgjoin", "up", "--dry-run", "--start-k3s=false", "-o", "json"}
		require.NoError(t, json.Unmarshal([]byte(w.Must(slices.Concat(dryRun, static, flags)...)), &plan))
		for _, change := range plan.Changes {
			assert.Regexp(t, `wgjoin\.service$|config\.yaml$|^reload systemd$`, change,
				"only what `up` adds to `run` is left: %v", flags)
		}
		run.Stop(syscall.SIGTERM)
	}
}

func TestTheHubsPlanThatWasAppliedIsEmptyTheSecondTime(t *testing.T) {
	t.Parallel()
	vps := lab.NewNetwork(t).NewPublicHost(t, "vps")
	settings := someOf("--port=51900", "--wg-mtu=1300", "--public-api", "--reap-after=0", "--metrics-port=9900",
		"--aws-role="+lab.Role, "--sts-endpoint="+lab.STSEndpoint)
	changesOf := func(command []string) []string {
		var done report.HubSetup
		require.NoError(t, json.Unmarshal([]byte(vps.Must(command...)), &done))
		return done.Changes
	}
	for seed := range examples {
		command := append([]string{
			"wgjoin", "hub", "init", "--no-start", "--yes", "-o", "json",
			fmt.Sprintf("--public-address=vps%d.test", seed),
		}, settings.Example(seed)...)
		assert.NotEmpty(t, changesOf(command), "%v", command)
		assert.Empty(t, changesOf(command), "%v", command)
	}
}
