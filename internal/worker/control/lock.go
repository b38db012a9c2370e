package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// LockEdits keeps calls of `up`, `down` and `upgrade` apart, and refuses beside a `run` that systemd does not know of.
func LockEdits(ctx context.Context, units *host.Systemd) (unlock func(), err error) {
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 200 * time.Millisecond}
	err = backoff.Until(ctx, func() (bool, error) {
		var lockErr error
		unlock, lockErr = disk.Lock(units.Root.At(host.EditLock))
		return !errors.Is(lockErr, disk.ErrLocked), lockErr
	})
	if err != nil {
		return nil, fmt.Errorf("wait for another `wgjoin up` or `down`: %w", err)
	}

	if err := checkNoForeignRun(ctx, units); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func checkNoForeignRun(ctx context.Context, units *host.Systemd) error {
	if !state.Running(units.Root) {
		return nil
	}
	service, err := units.State(ctx, systemd.Service)
	if err != nil {
		return err
	}
	// The service may have ended between the two looks.
	if service.PID == 0 && state.Running(units.Root) {
		return fault.Usage("a `wgjoin run` that is not wgjoin.service is at work on this machine", "stop it first")
	}
	return nil
}
