package setup

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// await waits until unit is active and ready returns nil. Two exits in a row end the wait.
func (o Options) await(ctx context.Context, units *host.Systemd, unit systemd.Unit,
	ready func(context.Context) error) error {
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

// pendingRestart is a file that says that a unit must be restarted. It is there from before the unit's settings change
// until after its restart, so that a run which was killed in between is made up for. A reboot clears it too.
type pendingRestart string

func (s *setup) restartOf(unit systemd.Unit) pendingRestart {
	return pendingRestart(s.Root.At("/run/wgjoin/restart-" + string(unit)))
}

func (p pendingRestart) isSet() bool { return disk.Exists(string(p)) }

func (p pendingRestart) clear() error { return disk.Remove(string(p)) }

// setBefore makes the first of these changes write the file.
func (p pendingRestart) setBefore(changes []plan.Change) {
	if len(changes) > 0 {
		apply := changes[0].Apply
		changes[0].Apply = func(ctx context.Context) error {
			if err := disk.Write(string(p), nil, 0o600); err != nil {
				return err
			}
			return apply(ctx)
		}
	}
}

// clearAfter makes the last of these changes remove it.
func (p pendingRestart) clearAfter(changes []plan.Change) []plan.Change {
	if last := len(changes) - 1; last >= 0 {
		apply := changes[last].Apply
		changes[last].Apply = func(ctx context.Context) error {
			if err := apply(ctx); err != nil {
				return err
			}
			return p.clear()
		}
	}
	return changes
}
