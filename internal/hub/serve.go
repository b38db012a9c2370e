package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// round is how often link, peers and firewall are looked at. It also paces the watchdog.
const round = 5 * time.Second

// Serve runs the hub until ctx ends. It is ready once its link has every peer, which needs no Kubernetes API.
func Serve(ctx context.Context, root string, log *slog.Logger) (err error) {
	h, err := open(root, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	k := &keeper{Hub: h, tunnel: wireguard.Tunnel{Name: h.config.Interface}, ports: firewall.Keeper{Ports: h.config.ClosedPorts()}}
	defer k.tunnel.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer k.work.Wait()
	defer cancel()

	listener, err := net.Listen("tcp", fmt.Sprint(":", h.config.Port))
	if err != nil {
		return &fault.Error{What: "cannot listen for workers", Why: err.Error(), Fix: "free that port, or choose another with: wgjoin hub init --port PORT"}
	}
	defer listener.Close()
	if err := k.start(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	stopAdmin, err := h.serveAdmin(root)
	if err != nil {
		return err
	}
	defer stopAdmin()
	server, err := h.publicServer()
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	defer server.Close()

	systemd.NotifyReady()
	log.Info("serving", "address", h.config.Endpoint(), "fingerprint", h.identity.Keys.Fingerprint())
	k.work.Go(func() { k.patrolUntil(ctx, k.linkUp.Load) })
	defer h.serveMetrics()()
	ticker := time.NewTicker(round)
	defer ticker.Stop()
	for trouble := (troubleLog{log: log, what: "cannot keep the network in order"}); ; {
		select {
		case <-ctx.Done():
			_, _ = h.syncPeers() // It saves the endpoints, for the next start.
			return nil
		case err := <-failed:
			return err
		case <-ticker.C:
			trouble.note(ctx, errors.Join(k.keepLink(ctx), k.keepFirewall()))
			systemd.NotifyAlive()
		}
	}
}

// troubleLog tells of a lasting error once.
type troubleLog struct {
	log        *slog.Logger
	what, last string
}

func (t *troubleLog) note(ctx context.Context, err error) {
	text := ""
	if err != nil {
		text = err.Error()
	}
	if text != t.last && text != "" && ctx.Err() == nil {
		t.log.Warn(t.what, "why", text)
	}
	t.last = text
}

// keeper keeps the machine's network as the hub needs it.
type keeper struct {
	*Hub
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

// Link returns the state of a link that the hub runs itself.
func (c Config) Link(identity Identity) (*wireguard.Config, error) {
	config, err := wireguard.Listener(identity.Keys.Tunnel().String(), c.Address, c.Port)
	if err == nil {
		config.MTU = c.MTU
	}
	return config, err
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
