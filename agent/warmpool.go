package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// awaitService holds the join back while the instance is in a warm pool, where it could be stopped at any moment.
func (j *join) awaitService(ctx context.Context) error {
	poller := imds.NewPoller(j.config.imdsEndpoint)
	defer poller.Close()
	j.sink.Changed(inWarmPool(j.config.instance.Lifecycle).What)
	j.sink.Waiting(inWarmPool(j.config.instance.Lifecycle))
	backoff := retry.Backoff{First: time.Second, Max: 2 * time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		notices, err := poller.Poll(ctx)
		return err == nil && !notices.Lifecycle.Warmed(), err
	})
}

func inWarmPool(state imds.Lifecycle) *fault.Error {
	return &fault.Error{What: fmt.Sprintf("this instance is in a warm pool (%.30s), and joins once it is InService", state), Fix: "nothing needs doing"}
}
