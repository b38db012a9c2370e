// Package hub is the service beside the k3s server: it leases addresses to the workers that may join,
// keeps their WireGuard peers, and mints their tokens. It puts together the packages in its folder.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/unixsock"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	databaseFile = host.HubState + "/hub.db"
	socketFile   = "/run/wgjoin-hub/admin.sock"
	localTimeout = 10 * time.Second
)

// hub is an open database, with the controller at work on it.
type hub struct {
	*api.Server
	root host.Root
	db   *store.Bolt
	work sync.WaitGroup
	stop context.CancelFunc
}

// open returns a context that lasts until the hub is closed.
func open(ctx context.Context, root host.Root, log *slog.Logger) (*hub, context.Context, error) {
	cfg, err := config.Load(root)
	if err != nil {
		return nil, nil, err
	}
	db, err := store.Open(root.At(databaseFile))
	if err != nil {
		return nil, nil, err
	}
	counts := metrics.New()
	h := &hub{root: root, db: db, Server: &api.Server{
		Config: cfg, Store: db, Verifier: aws.NewVerifier(cfg.STSEndpoint), Metrics: counts, Log: log,
		Control: control.New(cfg, db, control.Link(cfg.Interface), cfg.Server(root), counts, log), Started: time.Now(),
	}}
	ctx, h.stop = context.WithCancel(ctx)
	h.work.Go(func() { h.Control.Work(ctx) })
	return h, ctx, nil
}

func (h *hub) Close() error {
	h.stop()
	h.work.Wait()
	h.Control.Cluster.Close()
	return h.db.Close()
}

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
		h.serveLocal(ctx, listener, h.Admin(h.db.Copy))
	}
	return err
}

// serveMetrics only warns if its port is taken: workers matter more.
func (h *hub) serveMetrics(ctx context.Context) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", h.Config.MetricsPort))
	if err != nil {
		h.Log.Warn("cannot serve metrics; choose another port with: wgjoin hub init --metrics-port PORT", "why", err)
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", h.Metrics.Handler(h.Control.Members, h.Config.Capacity()))
	h.serveLocal(ctx, listener, mux)
}

// Serve runs the hub until ctx ends. It is ready once its link has every peer, which needs no Kubernetes API.
func Serve(ctx context.Context, root host.Root, log *slog.Logger) (err error) {
	h, ctx, err := open(ctx, root, log)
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
	network := control.NewNetwork(h.Config, h.Control.Peers, log)
	defer network.Close()
	if err = network.Start(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	server, err := h.Public()
	if err = cmp.Or(err, h.serveAdmin(ctx)); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	defer server.Close()
	if h.Config.MetricsPort != 0 {
		h.serveMetrics(ctx)
	}

	systemd.NotifyReady()
	log.Info("serving", "address", h.Config.Endpoint(), "fingerprint", h.Config.Keys.Fingerprint())
	h.work.Go(func() { h.Control.Reap(ctx, network.Up.Load) })
	var repeats progress.Repeats
	for rounds := time.Tick(control.Round); ; {
		systemd.NotifyStatus(fmt.Sprintf("%d nodes enrolled", h.db.Snapshot().Leases.Len()))
		select {
		case <-ctx.Done():
			_, _ = h.Control.Peers.Observe(context.WithoutCancel(ctx)) // It notes the endpoints, for the next start.
			return nil
		case err := <-failed:
			return err
		case <-rounds:
			err := errors.Join(network.Repair(ctx), store.Flush(ctx, h.db))
			repeats.Trouble(ctx, err, func(why string) { log.Warn("cannot keep the network in order", "why", why) })
			systemd.NotifyAlive()
		}
	}
}

// Create makes an empty database and then the keys. From then on, a missing database is an error.
func Create(root host.Root, adoptedKey string) error {
	path := root.At(databaseFile)
	err := makeStateDir(root)
	if err == nil && !disk.Exists(path) {
		err = store.Create(path)
	}
	if err != nil {
		return err
	}
	db, err := store.Open(path) // If it was there, either a run was cut short, or the keys are lost.
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil || db.Snapshot().Leases.Len() > 0 {
		const lost = " holds leases, but the hub's keys are missing"
		return cmp.Or[error](err, fault.Refusal("", path+lost, config.RestoreFix))
	}
	return config.NewIdentity(adoptedKey).Save(root)
}

func makeStateDir(root host.Root) error {
	dir := root.At(host.HubState)
	return errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700))
}
