package setup

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Restore makes this machine the hub that a backup is of.
func Restore(ctx context.Context, o Options, data []byte, name string) (report.HubSetup, error) {
	backup, saved, err := hub.ParseBackup(data, name)
	if err != nil {
		return report.HubSetup{}, err
	}
	return o.exclusively("hub restore", func(o Options) (report.HubSetup, error) {
		return restore(ctx, o, backup, saved)
	})
}

func restore(ctx context.Context, o Options, backup hub.Backup, saved config.Config) (report.HubSetup, error) {
	s := &setup{Options: o, backup: &backup, identity: backup.Identity, hasKeys: true}
	if old, err := config.Read(o.Root); err == nil {
		s.old = &old
	}
	if o.NoStart && !o.DryRun && hub.Serving(ctx, o.Root) {
		return report.HubSetup{}, fault.Usage("the hub is running", "stop it first")
	}
	result, err := s.run(ctx, saved.Layer(), nil, nil, nil)
	if err == nil && !o.DryRun {
		result.Next = slices.Concat(s.restored, s.newerWorkers(ctx), result.Next)
	}
	return result, err
}

// newerWorkers names the Nodes that joined after the backup, and for which the hub has no lease now.
func (s *setup) newerWorkers(ctx context.Context) []string {
	defer s.server.api.Close()
	nodes, err := s.server.api.Nodes(ctx)
	leases, leaseErr := hub.Leases(ctx, s.Root)
	if err != nil || leaseErr != nil {
		return []string{"Once k3s and the hub run, `wgjoin doctor` names the workers that joined after the backup."}
	}
	var names []string
	gap := registry.Gap{From: s.backup.Made, Until: time.Now()}
	for _, node := range nodes {
		_, leased := leases[node.Name]
		onTunnel := slices.ContainsFunc(node.Addresses, s.config.Address.Contains)
		if !leased && onTunnel && node.Name != s.server.name && gap.Holds(node.Created) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{"These workers joined after the backup: " + strings.Join(names, ", ") + ". " +
		"Each returns by itself, if it can prove its role, its invite or its kubelet's certificate. " +
		"`wgjoin hub nodes` shows one that cannot as refused: delete its Node, and invite it again."}
}
