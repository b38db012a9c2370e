package hub

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/api"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/store"
)

// hub is an open database, with the controller at work on it.
type hub struct {
	*api.Server
	root host.Root
	// db has the records of a single hub, or the copy of those that several share.
	db     *store.Bolt
	shared *store.Kube
	work   sync.WaitGroup
	stop   context.CancelFunc
}

// opening is how a hub is opened.
type opening struct {
	log      *slog.Logger
	readOnly bool
	// detached keeps it off this machine's link, and so from removing anything. Files
	// under another root may be a copy of those of the hub that runs here.
	detached bool
	// asksCloud is for the service: a command's environment may hold other credentials than the hub's.
	asksCloud bool
	machine   api.Machine
}

// open returns a context that lasts until the hub is closed.
func open(ctx context.Context, root host.Root, how opening) (*hub, context.Context, error) {
	cfg, err := config.Load(root)
	if err != nil {
		return nil, nil, err
	}
	openStore, device := store.Open, control.Device(control.Link(cfg.Interface))
	if how.readOnly {
		openStore = store.OpenToRead
	}
	if how.detached {
		device = control.NoLink{}
	}
	db, err := openStore(root.At(host.HubDatabase))
	if err != nil {
		return nil, nil, err
	}
	counts, log, server := metrics.New(), how.log, cfg.Server(root)
	var fleet cloud.Fleet
	var fleetErr error
	if how.asksCloud {
		fleet, fleetErr = openFleet(ctx, cfg, server)
		if fleetErr != nil {
			log.Warn("the hub goes on without AWS", "why", fleetErr)
		}
	}
	h, records := &hub{root: root, db: db}, store.Store(db)
	if db.Snapshot().Shared() {
		h.shared = store.NewKube(db, func() (store.API, error) {
			client, err := server.Client()
			if err != nil {
				return nil, err
			}
			return client.Records(), nil
		})
		records = h.shared
	}
	h.Server = &api.Server{
		Config: cfg, Store: records, Verifier: aws.NewVerifier(cfg.STSEndpoint), Metrics: counts, Log: log,
		Control: control.New(cfg, records, device, server, fleet, counts, log), Started: time.Now(), Database: db.Copy,
		FleetErr: fleetErr, Machine: how.machine,
	}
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

// followCluster keeps the shared records, and the link's peers with them, up to date until ctx ends.
func (h *hub) followCluster(ctx context.Context) {
	saved := h.db.Snapshot()
	h.work.Go(func() { h.Control.Peers.FollowOthers(ctx, saved) })
	h.work.Go(func() { h.shared.Run(ctx) })
}
