package agent

import (
	"context"
	"sync"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/image"
	"github.com/wgjoin/wgjoin/internal/install"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// workAhead does, while the network is waited for, what the k3s step would have to wait for. That step looks
// at all of it again, so errors are left to it. Until j.ahead is done, j.systemd is not for anybody else.
func (j *join) workAhead(ctx context.Context) {
	binary, sink := j.root.at(j.machine.binary), j.anyStep.In(progress.K3s)
	j.installed = sync.OnceValues(func() (k3sinstall.Version, error) { return image.K3sVersion(ctx, string(j.root), binary) })
	if j.machine.hasBinary {
		go disk.ReadAhead(ctx, binary) // A new EBS volume loads each block from its snapshot as it is first read.
		go j.installed()               //nolint:errcheck // The preflight takes the result.
	}
	j.ahead.Go(func() {
		if changes, err := j.firewallChanges(func(progress.Event) {}); err == nil {
			_ = plan.Apply(ctx, changes, sink)
		}
	})
	if j.config.startK3s {
		j.ahead.Go(func() { _, _ = install.UnitState(ctx, &j.systemd, string(j.root), systemd.K3sAgent) })
	}
}
