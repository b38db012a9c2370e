package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// linkFile holds the ifindex of the link that k3s is known to have started on. A reboot clears it.
const linkFile = "/run/wgjoin-hub/link-index"

// Restarts restarts the k3s server for the two things that only its start mends: a link that was made anew, which has
// taken flannel.1 with it, and certificates that near their end. Its pods run on. Keep must not run concurrently.
type Restarts struct {
	root   host.Root
	link   string
	server *k3s.Server
	log    *slog.Logger
	// linkless is the k3s process that was running as the link changed.
	linkless int
	// renewAfter spaces the restarts for certificates.
	renewAfter time.Time
}

// NewRestarts reads nothing yet.
func NewRestarts(root host.Root, cfg config.Hub, log *slog.Logger) *Restarts {
	return &Restarts{root: root, link: cfg.Interface, server: cfg.Server(root), log: log}
}

// Keep restarts k3s if that is due.
func (r *Restarts) Keep(ctx context.Context) error {
	units := &host.Systemd{Root: r.root}
	defer units.Close()
	return errors.Join(r.resume(ctx, units), r.followLink(ctx, units), r.renew(ctx, units))
}

func (r *Restarts) resume(ctx context.Context, units *host.Systemd) error {
	if !r.root.Has(host.PausedK3s) || disk.Locked(r.root.At(host.EditLock)) || !r.root.Live() {
		return nil
	}
	r.log.Warn("starting k3s, which a command had stopped before it was cut short")
	if err := units.Start(ctx, systemd.K3sServer); err != nil {
		return err
	}
	return disk.Remove(host.PausedK3s)
}

func (r *Restarts) followLink(ctx context.Context, units *host.Systemd) error {
	link, err := wireguard.Inspect(r.link, netip.Addr{})
	if !link.Running {
		return err
	}
	index := []byte(strconv.Itoa(link.Index))
	if old, err := os.ReadFile(r.root.At(linkFile)); err == nil && !bytes.Equal(old, index) {
		unit, err := units.State(ctx, systemd.K3sServer)
		if err != nil {
			return err
		}
		r.linkless = cmp.Or(r.linkless, unit.PID)
		if !r.root.Live() || unit.PID != 0 && unit.PID == r.linkless {
			if done, err := r.restart(ctx, units, r.link+" was made anew, and flannel.1 went with it"); !done {
				return err
			}
		}
	}
	r.linkless = 0
	return disk.Write(r.root.At(linkFile), index, 0o600)
}

func (r *Restarts) renew(ctx context.Context, units *host.Systemd) error {
	now := time.Now()
	expires, _ := r.server.Expires() // A k3s that has yet to start has none.
	if !k3s.RenewalDue(expires, k3s.ServerMargin, now) || now.Before(r.renewAfter) {
		return nil
	}
	done, err := r.restart(ctx, units, fmt.Sprintf("its certificates have %d days left", k3s.DaysLeft(expires, now)))
	if done {
		r.renewAfter = k3s.NextRenewal(expires, now)
	}
	return err
}

// restart waits for a later call while a command such as `hub init` is changing the machine.
func (r *Restarts) restart(ctx context.Context, units *host.Systemd, why string) (done bool, _ error) {
	if disk.Locked(r.root.At(host.EditLock)) {
		return false, nil
	}
	if !r.root.Live() || !systemd.K3sServer.Installed("") {
		r.log.Warn("restart k3s yourself, since systemd does not run it as k3s.service", "why", why)
		return true, nil
	}
	r.log.Info("restarting k3s", "why", why)
	err := units.TryRestart(ctx, systemd.K3sServer)
	return err == nil, err
}
