package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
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
	k := &keeper{hub: h, tunnel: wireguard.Tunnel{Name: h.config.Interface}, ports: firewall.Keeper{Ports: h.config.ClosedPorts()}}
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
