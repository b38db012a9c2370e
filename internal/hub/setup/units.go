package setup

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/systemd"
)

// open is for the commands that work on a hub as it is. Call close after use.
func (o Options) open() (s *setup, err error) {
	s = &setup{Options: o, systemd: host.Systemd{Root: o.Root}}
	s.config, err = config.Read(o.Root)
	if err == nil {
		s.server, err = surveyServer(o.Root)
	}
	return s, err
}

func (s *setup) close() {
	s.systemd.Close()
	s.server.api.Close()
}

func (s *setup) awaitK3s(ctx context.Context) error {
	defer s.server.api.Close()
	return s.systemd.Await(ctx, systemd.K3sServer, s.Timeout, s.Sink, func(ctx context.Context) error {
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
