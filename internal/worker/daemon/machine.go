package daemon

import (
	"context"
	"os"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/leave"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

// machine is the real worker. It carries over from one attempt to the next what the next one needs.
type machine struct {
	network *network.Network
	notices *leave.Notices
	log     progress.Sink

	// attempt and joined belong to the attempt that runs. The loop runs one at a time.
	attempt join.Attempt
	joined  join.Result
}

func (m *machine) join(ctx context.Context, retrying bool, sink progress.Sink) error {
	m.attempt.Retrying = retrying
	result, err := m.attempt.Run(ctx, sink)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if result.HasSettings() {
		m.attempt.Early = false
	}
	if err != nil {
		return err
	}

	m.joined = result
	m.attempt.Sources.LastGood = &result.Spec.Settings
	m.notices.Joined()
	return nil
}

func (m *machine) watch(ctx context.Context) string {
	return string(watchHealth(ctx, m.joined, m.attempt.Hubs, m.log.In(progress.K3s)))
}

func (m *machine) repair(ctx context.Context) error {
	return m.network.Repair(ctx, m.log.In(progress.Tunnel))
}

func (m *machine) hasLink() bool { return m.network.Link.InUse() }

func (m *machine) savedSettings() string {
	// The attempt reports a file that cannot be read.
	root := m.attempt.Sources.Root
	config, _ := os.ReadFile(root.At(host.WorkerConfig))
	invite, _ := os.ReadFile(root.At(state.InviteFile))
	return string(config) + string(invite)
}
