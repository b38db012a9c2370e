//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// BenchmarkFirstPod times what a user waits for once EC2 has started an instance. The pod's image is on the disk.
func BenchmarkFirstPod(b *testing.B) {
	c := newPodCluster(b, today())
	c.deploy("warm", "vps") // No sample shares the cores with the server's own start.
	c.awaitRunning("warm", "vps")

	var samples []time.Duration
	retried := 0
	for i := range 9 {
		app := fmt.Sprint("first-", i)
		w := c.bakeWorker(today(), fmt.Sprintf("i-%017x", i+1))
		c.deploy(app, w.id)
		c.awaitPending(app)

		began := time.Now()
		w.Boot()
		c.awaitRunning(app, w.id)
		samples = append(samples, time.Since(began))
		// A pod that comes before flannel waits for the kubelet's next try, so the samples fall into two groups.
		if strings.Contains(w.Read("/var/log/kubelet.log"), "/run/flannel/subnet.env") {
			retried++
		}
		w.PowerOff()
	}

	fmt.Printf("\n>> Baked image, first boot: container's boot to its first pod running\n   %s\n", spread(samples))
	fmt.Printf("   in %d of them the pod came before flannel, and the kubelet had to try again\n", retried)
}
