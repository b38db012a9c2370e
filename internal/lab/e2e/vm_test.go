//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
	"github.com/wgjoin/wgjoin/internal/report"
)

// afterJoin is the operator's own cloud-init part. It holds cloud-final until k3s has been started, which
// would be never if wgjoin waited for cloud-final; then it waits for the join, and reboots once.
const afterJoin = `#!/bin/sh
until [ -e /run/wgjoin/ready ]; do sleep 1; done
wgjoin up 2>/dev/null && systemctl reboot
`

// This test has the machine to itself, since emulation takes both cores.
func TestTwoCopiesOfOneImageJoinOnKernelWireGuardAndSurviveAReboot(t *testing.T) {
	network := lab.NewNetwork(t)
	hub := network.NewHub(t)
	hub.Write("/etc/own.sh", afterJoin)
	userData := hub.Must("wgjoin", "hub", "user-data", "--format=mime", "--include=/etc/own.sh", "--node-label=pool=vm")
	image := bakeImage(t, func(string) {})
	consoles := map[string]*lab.Process{}
	for _, id := range []string{"i-0000000000000e001", "i-0000000000000e002"} {
		hypervisor := network.NewHost(t, "hypervisor")
		imds := vmInstance(id, userData).SetRole(hub.STS.Assume(lab.Role, id))
		consoles[id] = bootVM(t, hypervisor, image, imds, 1, "")
	}

	first := map[string]standin.Object{}
	for id, console := range consoles {
		lab.Within(t, 6*time.Minute, "the serial console says joined", func() bool {
			require.True(t, console.Running())
			return strings.Contains(console.Output(), "]: joined: ")
		})
		first[id] = hub.Node(id)
		assert.Equal(t, "aws:///us-east-2a/"+id, first[id].Spec.ProviderID)
		assert.Equal(t, "vm", first[id].Metadata.Labels["pool"])
		assert.Contains(t, console.Output(), "kernel WireGuard")
		assert.NotContains(t, console.Output(), "reload systemd", "a baked image boots without a reload")
	}
	for id, console := range consoles {
		lab.Within(t, 6*time.Minute, "it has booted again and joined", func() bool {
			_, second, _ := strings.Cut(console.Output(), "reboot: Restarting system")
			return strings.Contains(second, "]: joined: ")
		})
		assert.Equal(t, first[id].Metadata.UID, hub.Node(id).Metadata.UID)
		assert.Equal(t, 1, strings.Count(console.Output(), "make keys"))
	}
	assert.Len(t, hub.Members(report.Ready), 2)
	assert.Len(t, hub.Device("wg0").Peers, 2, "each has its own key")
}
