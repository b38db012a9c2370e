package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/systemd"
)

// lockEdits keeps calls of `up` and `down` apart, and refuses beside a `run` that systemd does not know of.
func lockEdits(ctx context.Context, r root, manager *systemd.Manager) (unlock func(), err error) {
	backoff := retry.Backoff{First: 10 * time.Millisecond, Max: 200 * time.Millisecond}
	err = backoff.Until(ctx, func() (bool, error) {
		unlock, err = disk.Lock(r.at(editLockFile))
		return !errors.Is(err, disk.ErrLocked), err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for another `wgjoin up` or `down`: %w", err)
	}
	var service systemd.State
	running := disk.Locked(r.at(runLockFile))
	if running && r == "" && systemd.Booted() {
		service, err = manager.State(ctx, systemd.Service)
	}
	if err == nil && running && service.PID == 0 && disk.Locked(r.at(runLockFile)) {
		err = &fault.Error{Kind: fault.Invalid, What: "a `wgjoin run` that is not wgjoin.service is at work on this machine", Fix: "stop it first"}
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
