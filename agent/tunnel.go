package agent

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

func (j *join) tunnel() wireguard.Tunnel {
	return wireguard.Tunnel{Name: j.config.link, Foreign: systemd.WGQuick(j.config.link).Enabled(string(j.root))}
}

func (j *join) tunnelStep(ctx context.Context) (summary string, err error) {
	if err := j.network.bringUp(ctx, j.tunnel(), j.access.tunnel, j.sink); err != nil {
		return "", err
	}
	if j.link, err = wireguard.Inspect(j.config.link, netip.Addr{}); err != nil {
		return "", err
	}
	if !j.config.startK3s {
		// Nothing starts from it here, and whoever runs k3s may want it while the server is away.
		changes, err := j.envChanges()
		if err == nil {
			err = plan.Apply(ctx, changes, j.sink)
		}
		if err != nil {
			return "", err
		}
	}
	return j.describeLink(), nil
}

func (j *join) describeLink() string {
	return fmt.Sprintf("%s at %s, MTU %d, %s", j.config.link, j.access.tunnel.Address(), j.link.MTU, runBy(j.link))
}

func runBy(link wireguard.Status) string {
	switch {
	case link.Foreign:
		return "run by something else and left alone"
	case link.Userspace:
		return "embedded wireguard-go"
	default:
		return "kernel WireGuard"
	}
}
