package setup

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// await waits until unit is active and ready returns nil. Two exits in a row end the wait.
func (o Options) await(ctx context.Context, manager *systemd.Manager, unit systemd.Unit, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	restarts := -1
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	return backoff.Until(ctx, func() (bool, error) {
		state, err := manager.State(ctx, unit)
		if restarts < 0 || state.Restarts < restarts {
			restarts = state.Restarts
		}
		failure := &fault.Error{What: string(unit) + " does not come up", Why: "it is " + state.Active, Fix: "see: journalctl -u " + string(unit)}
		switch {
		case err != nil:
			return false, err
		case state.Restarts-restarts >= 2 || !state.Running() && !state.Queued && state.Active != "deactivating":
			failure.Why = "it keeps exiting"
			return true, failure
		case state.Active == "active" && !state.Queued:
			if err = ready(ctx); err == nil {
				return true, nil
			}
			failure.Why = err.Error()
		}
		o.Sink.Waiting(errors.New(string(unit) + " is starting"))
		return false, failure
	})
}

func (s *setup) awaitHub(ctx context.Context) error {
	return s.await(ctx, &s.systemd, systemd.Hub, func(context.Context) error { return nil })
}

func (s *setup) awaitK3s(ctx context.Context) error {
	cluster := hub.NewCluster(s.Root, s.server.dataDir, s.server.port)
	defer cluster.Close()
	return s.await(ctx, &s.systemd, systemd.K3sServer, func(ctx context.Context) error {
		client, _, err := cluster.Client()
		if err == nil {
			err = client.Ready(ctx)
		}
		return err
	})
}
