package setup

import (
	"context"
	"errors"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/systemd"
)

// prepareUndo notes how a k3s that runs is set up. The function that it returns puts that back after a failure,
// and says so in the error. Where k3s did not run, or a backup replaces the hub, there is nothing to go back to.
func (s *setup) prepareUndo(ctx context.Context) func(cause error) error {
	unit, _ := s.systemd.State(ctx, systemd.K3sServer) // plan has read it once already.
	if s.NoStart || s.backup != nil || unit.Active != "active" {
		return func(cause error) error { return cause }
	}
	before := map[string][]byte{}
	for _, path := range []string{s.server.ownPath, s.server.argsPath, host.HubConfig} {
		before[path], _ = os.ReadFile(path) // nil if there is none
	}
	return func(cause error) error {
		ctx := context.WithoutCancel(ctx)
		now, _ := s.systemd.State(ctx, systemd.K3sServer)
		settingsChanged := !disk.Holds(host.HubConfig, before[host.HubConfig], 0o600)
		var errs []error
		for path, data := range before {
			if data == nil {
				errs = append(errs, disk.Remove(path))
			} else {
				errs = append(errs, disk.Write(path, data, 0o600))
			}
		}
		if s.old == nil {
			if now.PID != unit.PID { // Its flannel may be on the link that is about to go.
				errs = append(errs, s.systemd.Stop(ctx, systemd.K3sServer))
			}
			errs = append(errs, s.removeHub(ctx))
		} else if settingsChanged {
			errs = append(errs, s.systemd.Restart(ctx, systemd.Hub))
		}
		if now.PID != unit.PID {
			errs = append(errs, s.systemd.Restart(ctx, systemd.K3sServer), s.awaitK3s(ctx))
		}
		errs = append(errs, s.restartOf(systemd.Hub).clear(), s.restartOf(systemd.K3sServer).clear())
		failure := *fault.From(cause)
		failure.Kind, failure.Fix = fault.Final, failure.Fix+"\nthe changes were rolled back, and k3s runs as before"
		if err := errors.Join(errs...); err != nil {
			failure.Fix = fault.From(cause).Fix + "\nrolling the changes back failed too: " + err.Error()
		}
		return &failure
	}
}

// removeHub takes back a first `hub init`, but for its keys.
func (s *setup) removeHub(ctx context.Context) error {
	err := errors.Join(s.stopAndDisable(ctx, systemd.Hub), s.removeNetwork(ctx),
		disk.Remove(systemd.HubFile().Path, systemd.K3sServerDropIn().Path, sysctlFile))
	return errors.Join(err, s.systemd.Reload(ctx))
}
