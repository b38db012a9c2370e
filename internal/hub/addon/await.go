package addon

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// AwaitAPI waits until the server under root is ready, and no other command is at work there. k3s is down for a moment
// at each restart, and while a backup or an upgrade holds the lock.
//
// Call it before taking that lock, or the hub would not start a k3s that a killed command has left stopped.
func AwaitAPI(ctx context.Context, root host.Root, api *k3s.Server, timeout time.Duration, sink progress.Sink) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		err := checkReady(ctx, root, api)
		if err != nil {
			sink.Waiting(err)
		}
		return err == nil, err
	})
}

func checkReady(ctx context.Context, root host.Root, api *k3s.Server) error {
	if disk.Locked(root.At(host.EditLock)) {
		return plan.ErrBusy
	}
	down := fault.New("the Kubernetes API is not ready",
		"nothing was changed; start k3s, or see `journalctl -u k3s`, and run this again")
	client, err := api.Client()
	if err != nil {
		return down.Because(err)
	}
	if err := client.Ready(ctx); err != nil {
		return down.Because(err)
	}
	return nil
}
