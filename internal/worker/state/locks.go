package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// Running reports whether a `wgjoin run` is at work.
func Running(root host.Root) bool { return disk.Locked(root.At(RunLock)) }

// LockEdits keeps calls of `up` and `down` apart, and refuses beside a `run` that systemd does not know of.
func LockEdits(ctx context.Context, units *host.Systemd) (unlock func(), err error) {
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 200 * time.Millisecond}
	err = backoff.Until(ctx, func() (bool, error) {
		unlock, err = disk.Lock(units.Root.At(host.EditLock))
		return !errors.Is(err, disk.ErrLocked), err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for another `wgjoin up` or `down`: %w", err)
	}
	if !Running(units.Root) {
		return unlock, nil
	}
	service, err := units.State(ctx, systemd.Service)
	if err == nil && service.PID == 0 && Running(units.Root) {
		err = fault.Usage("a `wgjoin run` that is not wgjoin.service is at work on this machine", "stop it first")
	}
	if err != nil {
		unlock()
	}
	return unlock, err
}
