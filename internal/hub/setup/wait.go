package setup

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// await waits until unit is active and ready returns nil. Two exits in a row end the wait.
func (o Options) await(ctx context.Context, units *host.Systemd, unit systemd.Unit, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	var startup host.Startup
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 500 * time.Millisecond}
	return backoff.Until(ctx, func() (bool, error) {
		state, err := units.State(ctx, unit)
		if err != nil {
			return false, err
		}
		failure := fault.New(string(unit)+" does not come up", "see: journalctl -u "+string(unit))
		switch crashing, stopped := startup.Judge(state); {
		case crashing || stopped:
			failure.Why = "it keeps exiting"
			return true, failure
		case state.Active != "active" || state.Queued:
			failure.Why = "it is " + state.Active
		default:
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
	return s.await(ctx, &s.systemd, systemd.Hub, nothing)
}

func (s *setup) awaitK3s(ctx context.Context) error {
	defer s.server.api.Close()
	return s.await(ctx, &s.systemd, systemd.K3sServer, func(ctx context.Context) error {
		client, err := s.server.api.Client()
		if err == nil {
			err = client.Ready(ctx)
		}
		return err
	})
}
