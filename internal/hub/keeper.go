package hub

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// keeper keeps the machine's network as the hub needs it.
type keeper struct {
	*hub
	tunnel wireguard.Tunnel
	ports  firewall.Keeper
	work   sync.WaitGroup
	linkUp atomic.Bool
}

func (k *keeper) start(ctx context.Context) error {
	if err := k.keepFirewall(); err != nil {
		k.log.Warn("k3s's ports may be open on the public interface", "why", err)
	}
	trouble := troubleLog{log: k.log, what: "waiting for the adopted link"}
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}
	err := backoff.Until(ctx, func() (bool, error) {
		err := k.keepLink(ctx)
		if k.config.Adopt {
			trouble.note(ctx, err)
		}
		return err == nil || !k.config.Adopt, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (k *keeper) keepLink(ctx context.Context) error {
	up := false
	defer func() { k.linkUp.Store(up) }()
	if k.config.Adopt {
		status, err := wireguard.Inspect(k.config.Interface, netip.Addr{})
		if err != nil || !status.Running || status.PublicKey != k.identity.Adopted {
			return errors.Join(err, fmt.Errorf("%s is not up with the public key %s; start wg-quick with the file that was adopted", k.config.Interface, k.identity.Adopted))
		}
	} else {
		config, err := k.config.Link(k.identity)
		if err != nil {
			return err
		}
		lines, err := k.tunnel.Apply(ctx, config)
		if k.tell(lines); err != nil {
			return err
		}
	}
	up = true
	restored, err := k.syncPeers()
	if len(restored) > 0 {
		// An idle worker would take two minutes to find that its session is gone.
		k.log.Info("calling workers at their saved endpoints", "count", len(restored))
		k.work.Go(func() { k.call(ctx, restored) })
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	systemd.NotifyStatus(fmt.Sprintf("%d nodes enrolled", len(k.members.byKey)))
	return err
}

func (k *keeper) keepFirewall() error {
	closed, closeErr := k.ports.Repair(k.config.Interface)
	opened, openErr := firewall.AllowForwarding(k.config.Interface)
	k.tell(append(closed, opened...))
	return errors.Join(closeErr, openErr)
}

func (k *keeper) tell(lines []string) {
	for _, line := range lines {
		k.log.Info(line)
	}
}
