package agent

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/wireguard"
)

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
