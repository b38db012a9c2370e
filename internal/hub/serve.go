// Package hub is the service beside the k3s server: it leases addresses to the workers that may join,
// keeps their WireGuard peers, and mints their tokens. It puts together the packages in its folder.
package hub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/unixsock"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	socketFile   = "/run/wgjoin-hub/admin.sock"
	localTimeout = 10 * time.Second
)

// serveLocal answers on listener until ctx ends.
func (h *hub) serveLocal(ctx context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadTimeout: localTimeout}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	h.work.Go(func() { _ = server.Serve(listener) })
}

// serveAdmin may replace an old socket, because the database's lock is ours.
func (h *hub) serveAdmin(ctx context.Context) error {
	listener, err := unixsock.Listen(h.root.At(socketFile))
	if err == nil {
		h.serveLocal(ctx, listener, h.Admin())
	}
	return err
}

// serveMetrics only warns if its port is taken: workers matter more.
func (h *hub) serveMetrics(ctx context.Context, address string) {
	listener, err := net.Listen("tcp", fmt.Sprint(address, ":", h.Config.MetricsPort))
	if err != nil {
		h.Log.Warn("cannot serve metrics; choose another port with: wgjoin hub init --metrics-port PORT", "why", err)
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", h.Metrics.Handler(metrics.Source{
		Members: h.Control.Members, Capacity: h.Config.Capacity(), ServerExpires: h.Control.Cluster.Expires,
		Relayed: firewall.Relayed, Stale: h.Control.Cluster.Stale,
		History:    func() []registry.Member { return h.db.Snapshot().History },
		Peers:      func() int { return h.db.Snapshot().Peers.Len() },
		LastBackup: func() time.Time { return backup.Last(h.root).Made },
		Roster:     h.Hubs,
	}))
	h.serveLocal(ctx, listener, mux)
}

// Serve runs the hub until ctx ends. It is ready once its link has every peer, which needs no Kubernetes API.
func Serve(ctx context.Context, root host.Root, machine api.Machine, log *slog.Logger) error {
	for {
		if err := serve(ctx, root, machine, log); !errors.Is(err, errReopen) {
			return err
		}
	}
}

// errReopen says that the hub has new keys, or has become one of several.
var errReopen = errors.New("the hub must be opened anew")

func serve(ctx context.Context, root host.Root, machine api.Machine, log *slog.Logger) (err error) {
	var h *hub
	outer := ctx
	err = store.WhenFree(outer, func() (err error) { // An admin command may have it.
		h, ctx, err = open(outer, root, opening{log: log, asksCloud: true, machine: machine})
		if errors.Is(err, store.ErrBusy) && Serving(outer, root) {
			return fault.New("another hub runs on this machine", "see: systemctl status wgjoin-hub")
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	listener, err := net.Listen("tcp", fmt.Sprint(":", h.Config.Port))
	if err != nil {
		return fault.Wrap(err, "cannot listen for workers",
			"free that port, or choose another with: wgjoin hub init --port PORT")
	}
	defer listener.Close()
	if err := h.serveAdmin(ctx); err != nil { // An adopted link may keep us waiting below.
		return err
	}
	network := control.NewNetwork(h.Config, h.Control.Peers, log)
	defer network.Close()
	err = network.Start(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	server, err := h.Public()
	if err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	defer server.Close()
	if h.Config.MetricsPort != 0 {
		h.serveMetrics(ctx, "127.0.0.1")
		if h.Config.MetricsOnTunnel {
			h.serveMetrics(ctx, h.Config.Address.Addr().String())
		}
	}

	restarts := control.NewRestarts(root, h.Config, log)
	if err := restarts.Keep(ctx); err != nil { // A k3s that starts from now on has this link.
		log.Warn("cannot keep k3s in order", "why", err)
	}
	systemd.NotifyReady()
	log.Info("serving", "address", h.Config.Endpoint(), "fingerprint", h.Config.Keys.Fingerprint())
	h.work.Go(func() { h.Control.Reap(ctx, network.Up.Load) })
	h.work.Go(func() { h.Control.Publish(ctx) })
	h.work.Go(func() { h.Control.AskCloud(ctx) })
	h.work.Go(func() { h.Control.ReleaseDrained(ctx) })
	if h.shared != nil {
		h.followCluster(ctx)
		h.work.Go(func() { h.Control.Hubs.Campaign(ctx) })
		h.work.Go(func() { h.Control.Hubs.FollowStanding(ctx) })
		h.work.Go(func() { h.greet(ctx) })
		h.work.Go(func() {
			if h.shareKeys(ctx) {
				failed <- errReopen
			}
		})
	}
	return h.keep(ctx, network, restarts, failed)
}

// keep repairs the machine in each round, and at each change of the hubs, until ctx ends or something has failed.
func (h *hub) keep(ctx context.Context, network *control.Network, restarts *control.Restarts,
	failed <-chan error) error {
	var repeats progress.Repeats
	for rounds := time.Tick(control.Round); h.shared != nil || !h.db.Snapshot().Shared(); {
		systemd.NotifyStatus(fmt.Sprintf("%d nodes enrolled", h.db.Snapshot().Leases.Len()))
		select {
		case <-ctx.Done():
			_, _ = h.Control.Peers.Observe(context.WithoutCancel(ctx)) // It notes the endpoints, for the next start.
			return nil
		case err := <-failed:
			return err
		case <-h.Control.Hubs.Changed():
		case <-rounds:
		}
		err := errors.Join(network.Repair(ctx), restarts.Keep(ctx), store.Flush(ctx, h.db))
		repeats.Trouble(ctx, err, func(why string) { h.Log.Warn("cannot keep the machine in order", "why", why) })
		systemd.NotifyAlive()
	}
	return errReopen
}
