package agent

import (
	"context"
	"sync"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/image"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// A join mostly waits for the network. This file fills that time.

// workAhead does, while the network is waited for, what the k3s step would have to wait for. Errors
// are left to that step. Until j.ahead is done, j.systemd is not for anybody else.
func (j *join) workAhead(ctx context.Context) {
	binary, sink := j.root.at(j.machine.binary), j.anyStep.In(progress.K3s)
	j.installed = sync.OnceValues(func() (k3sinstall.Version, error) { return image.K3sVersion(ctx, host.Root(j.root), binary) })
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
		j.ahead.Go(func() { j.unit, _ = j.systemd.State(ctx, systemd.K3sAgent) })
	}
}

// k3sUnit asks systemd again, unless k3s was held back when it was last seen and so cannot have started since.
func (j *join) k3sUnit(ctx context.Context) (systemd.State, error) {
	if u := j.unit; u.HeldBack && !u.Stale && !u.Queued && u.Active == "inactive" && !disk.Exists(j.root.at(readyFile)) {
		return u, nil
	}
	return j.systemd.State(ctx, systemd.K3sAgent)
}

// saveAhead writes in the background, after what it was given before and only if that worked. It returns what waits for the outcome.
func (j *join) saveAhead(write func() error) (await func() error) {
	before := j.saving
	await = sync.OnceValue(func() error {
		if before != nil && before() != nil {
			return before()
		}
		return write()
	})
	j.saving = await
	go await() //nolint:errcheck // Whoever waits gets the error.
	return await
}

// awaitSaved must come before any other use of the files that saveAhead writes.
func (j *join) awaitSaved() error {
	if j.saving == nil {
		return nil
	}
	return j.saving()
}

func (j *join) saveStateAhead() {
	j.state = j.remembered()
	saved := j.state
	j.saveAhead(func() error { return saved.save(j.root) })
}

// saveEnvAhead is for a first join, where no k3s runs that could start again on flags that the preflight has yet to check.
func (j *join) saveEnvAhead(ctx context.Context) {
	path, sink := j.root.at(envFile), j.anyStep.In(progress.K3s)
	if data, err := j.env().Render(); err == nil && j.config.startK3s && !disk.Exists(path) {
		j.saveStateAhead()
		j.saveAhead(func() error { return plan.Apply(ctx, plan.Write(path, data, 0o600), sink) })
	}
}
