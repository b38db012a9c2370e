package agent

import (
	"context"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/systemd"
)

// registersAnew reports whether k3s's credentials and pod network belong to a Node that this machine no longer is.
func (j *join) registersAnew(wasStarted bool, unit systemd.State) bool {
	if j.machine.certName != "" && j.machine.certName != j.identity.name {
		return true
	}
	// k3s gets its certificate before it creates its Node.
	midway := wasStarted && j.state.NodeUID == "" && unit.Active == "activating"
	return j.cluster.Forgotten && !midway
}

func (j *join) reset(ctx context.Context) error {
	if old := j.machine.certName; old != j.identity.name {
		j.sink.Warn("this machine was Node %s; remove that on the server with: kubectl delete node %[1]s", old)
	}
	if err := j.haltK3s(ctx); err != nil {
		return err
	}
	j.state.NodeUID = ""
	if err := j.saveState(); err != nil {
		return err
	}
	return disk.Remove(j.machine.agent.CredentialFiles()...)
}

func (j *join) haltK3s(ctx context.Context) error {
	if !j.config.startK3s {
		return nil
	}
	return haltK3s(ctx, &j.systemd.Manager)
}

// haltK3s stops k3s so that it stays stopped, and ends what would outlive it.
func haltK3s(ctx context.Context, manager *systemd.Manager) error {
	if err := disk.Remove(readyFile); err != nil {
		return err
	}
	if err := manager.Stop(ctx, systemd.K3sAgent); err != nil {
		return err
	}
	return k3s.ClearPods()
}
