package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/netmap"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Network keeps the hub's link, its peers and the firewall in order. But for Up, its methods must not run concurrently.
type Network struct {
	cfg    config.Hub
	peers  *Peers
	log    *slog.Logger
	tunnel wireguard.Tunnel
	ports  firewall.Keeper
	// Up says that the link was as it should be when it was last looked at.
	Up atomic.Bool
}

// NewNetwork changes nothing yet. Close it after use.
func NewNetwork(cfg config.Hub, peers *Peers, log *slog.Logger) *Network {
	policy := cfg.Firewall()
	policy.Shared = peers.store.Snapshot().Shared()
	return &Network{cfg: cfg, peers: peers, log: log,
		tunnel: wireguard.Tunnel{Name: cfg.Interface}, ports: firewall.Keeper{Policy: policy}}
}

// Close stops embedded wireguard-go, if it runs. The link stays.
func (n *Network) Close() { n.tunnel.Close() }

// Start returns once the link has every peer. An adopted link is waited for.
func (n *Network) Start(ctx context.Context) error {
	if err := n.keepFirewall(); err != nil {
		n.log.Warn("k3s's ports may be open on the public interface", "why", err)
	}
	if !n.cfg.Adopt {
		return n.keepLink(ctx)
	}
	var repeats progress.Repeats
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		err := n.keepLink(ctx)
		repeats.Trouble(ctx, err, func(why string) { n.log.Warn("waiting for the adopted link", "why", why) })
		return err == nil, err
	})
}

// Repair undoes drift.
func (n *Network) Repair(ctx context.Context) error {
	return errors.Join(n.keepLink(ctx), n.keepFirewall())
}

func (n *Network) keepLink(ctx context.Context) error {
	err := n.bringUp(ctx)
	n.Up.Store(err == nil)
	if err != nil {
		return err
	}
	restored, err := n.peers.Sync(ctx)
	if len(restored) > 0 { // An idle worker would take two minutes to find that its session is gone.
		n.log.Info("calling workers at their saved endpoints", "count", len(restored))
		go n.peers.Call(ctx, restored)
	}
	return err
}

func (n *Network) bringUp(ctx context.Context) error {
	if n.cfg.Adopt {
		status, err := wireguard.Inspect(n.cfg.Interface, netip.Addr{})
		if err == nil && (!status.Running || status.PublicKey != n.cfg.Adopted) {
			err = fmt.Errorf("%s is not up with the public key %s; start wg-quick with the file that was adopted",
				n.cfg.Interface, n.cfg.Adopted)
		}
		return err
	}
	link, err := netmap.Listener(n.cfg.Keys.Tunnel().String(), n.cfg.Address, n.cfg.Port)
	if err != nil {
		return err
	}
	link.MTU, link.Addresses = n.cfg.MTU, n.cfg.Addresses()
	return n.logged(n.tunnel.Apply(ctx, &link))
}

func (n *Network) keepFirewall() error {
	return errors.Join(n.logged(n.ports.Repair()),
		n.logged(firewall.AllowForwarding(n.cfg.Interface, n.cfg.Address6.IsValid())))
}

func (n *Network) logged(changes []string, err error) error {
	for _, change := range changes {
		n.log.Info(change)
	}
	return err
}
