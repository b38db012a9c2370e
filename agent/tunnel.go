package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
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

// network holds the tunnel and the firewall from one attempt to the next, and repairs them in between.
type network struct {
	mu     sync.Mutex
	tunnel wireguard.Tunnel
	config *wireguard.Config
	rules  *firewall.Keeper // nil while there are none to keep
	// trouble is the last repair's error, so that a lasting one is told once.
	trouble string
}

// bringUp applies config, which repair keeps from then on.
func (n *network) bringUp(ctx context.Context, want wireguard.Tunnel, config *wireguard.Config, sink progress.Sink) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := want.Check(config); err != nil {
		return err
	}
	if n.tunnel.Name != want.Name {
		n.tunnel.Close()
		n.tunnel = want
	}
	n.tunnel.Foreign, n.config = want.Foreign, config
	lines, err := n.tunnel.Apply(ctx, config)
	sink.Changed(lines...)
	return err
}

func (n *network) keepRules(rules *firewall.Keeper) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules = rules
}

func (n *network) redial(ctx context.Context, server netip.Addr, sink progress.Sink) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	moved, err := n.tunnel.Redial(ctx, n.config, server)
	if moved.IsValid() {
		sink.Changed("call the server at " + moved.String())
	}
	return err
}

// repair undoes drift.
func (n *network) repair(ctx context.Context, sink progress.Sink) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.config == nil {
		return
	}
	lines, err := n.tunnel.Apply(ctx, n.config)
	closed, rulesErr := n.repairRules()
	for _, line := range append(lines, closed...) {
		sink.Changed("repair: " + line)
	}

	trouble := ""
	if err = errors.Join(err, rulesErr); err != nil {
		trouble = err.Error()
	}
	if trouble != n.trouble && trouble != "" && ctx.Err() == nil {
		sink.Warn("%s", trouble)
	}
	n.trouble = trouble
}

func (n *network) repairRules() ([]string, error) {
	if n.rules == nil {
		return nil, nil
	}
	return n.rules.Repair(n.tunnel.Name)
}

func (n *network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tunnel.Close()
}
