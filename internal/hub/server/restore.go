package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// RestoreArgs are what the operator adds to a backup.
type RestoreArgs struct {
	// Given are settings that replace the backup's.
	Given settings.Layer
	// ReplaceCluster allows an archive of another cluster than the one that this machine has.
	ReplaceCluster bool
}

// restoration is one backup, as it is to be restored.
type restoration struct {
	backup.File
	RestoreArgs
	// former are the other hubs, which the restore leaves behind.
	former []registry.Hub
}

// Restore makes this machine the hub that a backup is of. The name is for messages.
func Restore(ctx context.Context, o Options, content io.ReaderAt, name string, args RestoreArgs) (
	report.HubSetup, error) {
	file, err := backup.Open(content, name)
	if err != nil {
		return report.HubSetup{}, err
	}
	return runSetup(ctx, o, "hub restore", func(ctx context.Context, s Server) (hubPlan, error) {
		if err := checkRestore(s, o); err != nil {
			return hubPlan{}, err
		}
		former, err := formerHubs(s, file, o.Sink)
		if err != nil {
			return hubPlan{}, err
		}
		if err := checkAllSilent(ctx, former, file.Identity); err != nil {
			return hubPlan{}, err
		}
		return planFor(ctx, s, o, restoration{File: file, RestoreArgs: args, former: former})
	})
}

// planFor picks the planner for a backup's kind.
func planFor(ctx context.Context, s Server, o Options, r restoration) (hubPlan, error) {
	if err := checkSameNetwork(s, r.Config); err != nil {
		return hubPlan{}, err
	}
	if r.Archive == nil {
		return planRestore(s, o, r)
	}
	if err := checkSameCluster(s, r); err != nil {
		return hubPlan{}, err
	}
	preview, err := r.Preview(ctx, s.Root)
	if err != nil {
		return hubPlan{}, err
	}
	defer os.RemoveAll(string(preview))

	restored, err := surveyPreview(ctx, s, preview)
	if err != nil {
		return hubPlan{}, err
	}
	return planRebuild(s, restored, o, r)
}

// planRestore restores the hub beside a k3s that has the backup's cluster, or by then will have.
func planRestore(s Server, o Options, r restoration) (hubPlan, error) {
	t, err := decideRestoredTarget(s, o, r.File, r.Given)
	if err != nil {
		return hubPlan{}, err
	}
	write, err := planSettings(s, t)
	if err != nil {
		return hubPlan{}, err
	}
	reset := resetChanges(s, o, t.k3s, r.former)
	// Both services are stopped on the way.
	s.Hub.Service.RestartPending = true
	s.K3s.Service.RestartPending = s.K3s.Service.RestartPending || len(reset) > 0
	stages, err := planSetup(s, o, t, write)
	if err != nil {
		return hubPlan{}, err
	}

	var notes []string
	unpack := plan.Do("put the backup's keys and leases in "+s.Root.At(host.HubState), func(ctx context.Context) error {
		if !o.NoStart {
			if err := s.Systemd.Stop(ctx, systemd.Hub); err != nil {
				return err
			}
		}
		var err error
		notes, err = r.Unpack(ctx, s.Root)
		return err
	})
	setup := plan.Plan{
		Changes: slices.Concat(
			stages.download,
			unpack,
			stages.hubFiles,
			stages.hubService,
			stages.k3sFiles,
			reset,
			stages.k3sService,
		),
		Risks: riskOf(restoreEffects(s, t, stages, r.former)),
		Next: slices.Concat(
			renamingSteps(formerNodeName(s, r.File, t), t.k3s.NodeName),
			movingSteps(r.Config, t.config),
			nextSteps(s, o, t.config),
		),
		Finish: stages.finish,
	}
	review := plan.Plan{Finish: func(ctx context.Context) ([]string, error) {
		return slices.Concat(notes, removeFormer(ctx, s.Root, o, t.k3s, r.former),
			newerWorkerSteps(ctx, s.Root, t, r.Made)), nil
	}}
	return hubPlan{Plan: plan.Join(setup, review), config: t.config}, nil
}

// decideRestoredTarget makes the checks of `hub init` on the backup's settings, and those that only a restore needs.
func decideRestoredTarget(s Server, o Options, file backup.File, given settings.Layer) (target, error) {
	saved := file.Config
	if file.InCluster() {
		saved.K3sArgs = withoutJoinFlags(saved.K3sArgs)
	}
	t, problems, err := decideTarget(s, o, saved.Layer(), given)
	if err != nil {
		return target{}, err
	}
	problems = append(problems, checkAdoptedKey(t.config.Interface, t.adoptedKey, file.Identity)...)
	if len(problems) > 0 {
		return target{}, problems
	}
	if err := file.CheckCluster(s.files, t.config); err != nil {
		return target{}, err
	}
	if err := checkRanges(saved, t, o.Sink); err != nil {
		return target{}, err
	}

	formerName := formerNodeName(s, file, t)
	if formerName != "" && formerName != t.k3s.NodeName && len(t.dropIn.KubeletArg) > 0 {
		// The old Node keeps its provider ID, and two must not have one.
		t.dropIn = t.dropIn.WithProviderID(k3sinstall.ExternalProviderID(t.k3s.NodeName))
	}
	return t, nil
}

// movingSteps are for a hub that comes back at another address.
func movingSteps(saved, restored config.Config) []string {
	if saved.PublicAddress == restored.PublicAddress {
		return nil
	}
	return []string{"The hub was at " + saved.Endpoint() + ". It calls the workers that it knows, and those that " +
		"hear it follow. Give the others, and the launch templates, the new address: " + restored.Endpoint()}
}

// restoreEffects are those that need a yes.
func restoreEffects(s Server, t target, stages setup, former []registry.Hub) []string {
	var effects []string
	if s.Root.Has(host.HubState) {
		effects = append(effects, "replace this hub's keys and settings")
	}
	if len(former) > 0 {
		effects = append(effects, "make this the cluster's only server")
	}
	effects = append(effects, newPortEffects(s.Hub, t.config)...)
	if s.K3s.Service.Running() {
		effects = append(effects, portEffects(s, t.config)...)
	}
	if stages.restartsK3s {
		effects = append(effects, "restart k3s")
	}
	return effects
}

// formerNodeName returns that of the server's Node as the backup was made, or "" if that cannot be told.
func formerNodeName(s Server, file backup.File, t target) string {
	_, certified := k3s.Agent{Root: string(s.files), DataDir: t.k3s.DataDir}.Certificate()
	return cmp.Or(file.ServerNode, certified) // The backups of an earlier release do not name it.
}

// renamingSteps say what becomes of the server's Node, if the server gets another name.
func renamingSteps(old, now string) []string {
	if old == "" || old == now {
		return nil
	}
	return []string{fmt.Sprintf("The server's Node was %s, and on this machine it will be %s. "+
		"%[1]s stays behind, not Ready, with its labels and taints; its pods are not replaced until you run "+
		"`kubectl delete node %[1]s`, and local volumes stay bound to it. Run `wgjoin hub autoscaler --apply` again, "+
		"if you use that. To keep the Node instead, restore after: hostnamectl set-hostname %[1]s", old, now)}
}

// newerWorkerSteps name the Nodes that have joined since the backup was made, and for which the hub has no lease now.
func newerWorkerSteps(ctx context.Context, root host.Root, t target, made time.Time) []string {
	unknown := []string{"Once k3s and the hub run, `wgjoin doctor` names the workers that joined after the backup."}
	api := t.k3s.API(root)
	defer api.Close()
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return unknown
	}
	leases, err := admin.NewClient(root).Leases(ctx)
	if err != nil {
		return unknown
	}

	var names []string
	window := registry.RestoreWindow{From: made, Until: time.Now()}
	for _, node := range nodes {
		_, leased := leases[node.Name]
		onTunnel := slices.ContainsFunc(node.Addresses, t.config.Address.Contains)
		if !leased && onTunnel && node.Name != t.k3s.NodeName && window.Holds(node.Created) {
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
