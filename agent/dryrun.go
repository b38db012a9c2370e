package agent

import (
	"context"
	"net/netip"
	"os"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// DryRun returns what [Up] and the service would change. It asks IMDS and DNS, and
// neither the server nor the hub, so it cannot know of a Node that is gone or a token that is wrong.
func DryRun(ctx context.Context, in settings.Input, sink progress.Sink) (report.Plan, error) {
	j := &join{root: root(in.Root), systemd: host.Systemd{Root: host.Root(in.Root)}, sources: openSources(in), network: &network{}, sink: sink.In(progress.Config)}
	defer j.systemd.Close()
	if os.Geteuid() != 0 && j.root == "" {
		sink.Warn("not run as root, so this leaves out the saved settings and state that only root can read")
	}
	if err := j.prepare(ctx, untilTimeout); err != nil {
		return report.Plan{}, err
	}
	j.warn()
	if !systemd.Booted() && j.root == "" {
		sink.Warn("%v", requireSystemd(j.root))
	}

	result := report.Plan{Node: j.remembered().report(), InstallEnv: j.env().String()}
	changes, err := j.serviceChanges(ctx)
	if err != nil {
		return result, err
	}
	result.Changes = plan.Lines(append(changes, j.identityChanges()...))
	if j.access.tunnel == nil {
		result.Changes = append(result.Changes, "make keys, and enrol with the hub at "+j.config.hub.address, "bring "+j.config.link+" up as the hub says")
	} else {
		tunnel := j.tunnel()
		lines, err := tunnel.Plan(ctx, j.access.tunnel)
		if err != nil {
			sink.Warn("%v", err)
		}
		result.Changes = append(result.Changes, lines...)
		if j.link, _ = wireguard.Inspect(j.config.link, netip.Addr{}); !j.link.Foreign { // Plan has reported any error.
			j.link.MTU = j.access.tunnel.MTU
		}
	}
	changes, err = j.k3sChanges(ctx)
	result.Changes = append(result.Changes, plan.Lines(changes)...)
	return result, err
}
