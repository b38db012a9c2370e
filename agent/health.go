package agent

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/wireguard"
)

const (
	// silentLooks leaves a server that was knocked at time for WireGuard's own answer, which comes after 10 s at the latest.
	silentLooks = 4
	// nodeEvery spares the API server: the Node is read at every third look.
	nodeEvery = 3
)

// watchHealth follows a join that has succeeded. It returns why it must be made again, or "" once ctx ends.
func (j *join) watchHealth(ctx context.Context) (why string) {
	reader := j.nodeReader()
	defer reader.close()
	ticker := time.NewTicker(repairEvery)
	defer ticker.Stop()
	received, silent := j.link.Received, 0
	hadNode, missed := j.config.startK3s || j.cluster.Registered, false
	for look := 1; ; look++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ""
		}
		link, _ := wireguard.Inspect(j.config.link, j.serverIP) // The repair reports a link that cannot be read.
		if link.Running && (link.Index != j.link.Index || link.MTU != j.link.MTU) {
			return j.config.link + " has changed"
		}
		if silent++; link.Received != received {
			received, silent = link.Received, 0
		} else if silent == silentLooks {
			return "nothing comes through the tunnel"
		} else {
			pathprobe.Knock(j.serverIP)
		}
		if look%nodeEvery != 0 && !missed || silent > 1 {
			continue
		}
		brief, cancel := context.WithTimeout(ctx, passLimit)
		node, err := reader.read(brief)
		cancel()
		gone := hadNode && errors.Is(err, errNoNode)
		switch {
		case gone && missed: // One miss may be `provider-id repair` at work.
			return "its Node is gone"
		case err == nil && j.config.startK3s && k3s.StalePodNetwork(node.PodRanges):
			return "its Node has another pod range"
		}
		hadNode, missed = hadNode || err == nil, gone
	}
}
