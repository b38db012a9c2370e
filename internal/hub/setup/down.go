package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Down takes back what `hub init` has done. It can be run again after any failure.
func Down(ctx context.Context, o Options, force bool) (report.Outcome, error) {
	o.NoStart = !o.Root.Live()
	if err := o.Root.CheckConfined(host.HubConfig, host.HubState, host.EditLock, host.PausedK3s, sysctlFile,
		k3s.DefaultConfig+".d/"+ownName, systemd.K3sServerDropIn().Path); err != nil {
		return report.Outcome{}, err
	}
	return exclusively(o, "hub down", func(o Options) (result report.Outcome, _ error) {
		s, err := o.open()
		if errors.Is(err, config.ErrNoHub) {
			return notAHub(o), nil
		}
		if err != nil {
			return result, err
		}
		defer s.close()
		if err := s.checkDown(ctx, force); err != nil {
			return result, err
		}
		changes, next := s.downChanges(!s.NoStart && s.server.command.Foreign), s.downAdvice()
		result = report.Outcome{DryRun: o.DryRun, Changes: plan.Lines(changes), Next: next, Summary: "The hub is gone."}
		const question = "This will delete the hub's keys and records, so no worker or peer of it can return."
		if o.DryRun {
			return result, nil
		}
		if err := o.Confirm(question, result.Changes); err != nil {
			return result, err
		}
		return result, plan.Apply(context.WithoutCancel(ctx), changes, o.Sink)
	})
}

func notAHub(o Options) report.Outcome {
	const summary = "This machine is not a hub."
	return report.Outcome{DryRun: o.DryRun, Changes: []string{}, Next: []string{}, Summary: summary}
}

// ownsK3s reports whether `hub init` has set k3s up, and not only joined one that was there.
func (s *setup) ownsK3s() bool { return systemd.K3sServerFile("").Ours(string(s.Root)) }

func (s *setup) checkDown(ctx context.Context, force bool) error {
	const fix = "scale the groups to zero and run `wgjoin down` on the others; or add --force, which cuts them off"
	switch {
	case s.NoStart && admin.NewClient(s.Root).Serving(ctx):
		return errHubRuns
	case s.server.usesEtcd && s.server.own.NodeIP != "" && !s.config.Adopt && s.server.command.Foreign:
		return fault.Usage("this server is an etcd member at the tunnel's address, and could not start without it",
			"move it with k3s's --cluster-reset first, or uninstall k3s")
	case force, !s.Root.Has(host.HubState):
		return nil
	case len(s.roster(ctx).Hubs) > 1:
		return fault.Refusal("", "this is one of several servers, and the others would go on counting on it",
			"take it out with `wgjoin hub leave`; or add --force, and run `wgjoin hub remove` on another")
	}
	members, err := admin.NewClient(s.Root).RecordedMembers(ctx)
	if err != nil {
		return &fault.Error{Kind: fault.Final, What: "cannot tell whether nodes are joined", Why: err.Error(), Fix: fix}
	}
	if joined := members.Names(func(m report.Member) bool { return m.Ended.IsZero() }); len(joined) > 0 {
		return fault.Refusal("", "nodes are joined: "+report.FirstFew(joined), fix)
	}
	return nil
}

// downChanges removes last what tells a second run what there is to remove. With restarts, k3s runs on without the hub.
func (s *setup) downChanges(restarts bool) (changes []plan.Change) {
	add, root := func(more ...[]plan.Change) { changes = append(changes, slices.Concat(more...)...) }, s.Root
	if !s.NoStart {
		add(host.Do("stop and disable", s.stopAndDisable, systemd.Hub))
	}
	if !s.NoStart && s.ownsK3s() {
		add(host.Do("stop and disable", s.stopAndDisable, systemd.K3sServer), s.removeK3s())
	} else if restarts { // Its flannel is on the link that is about to go.
		add(host.Do("stop", s.systemd.Stop, systemd.K3sServer))
	}
	if root == "" {
		add(plan.Do("remove the hub's link or peers, and its nftables rules", s.removeNetwork))
	}
	add(plan.Remove(s.server.ownPath, s.server.argsPath, s.server.etcdPath(), root.At(tokenFile),
		root.At(sysctlFile)),
		s.systemd.Remove(systemd.HubFile(), shareFile(), systemd.K3sServerDropIn(), systemd.K3sServerFile("")))
	if !s.NoStart {
		add(s.systemd.Reloading())
	}
	if restarts {
		add(host.Do("start", s.systemd.Start, systemd.K3sServer))
	}
	add(plan.Do("remove the hub's keys and database in "+root.At(host.HubState), s.removeState),
		plan.Do("remove "+root.At(host.HubConfig), s.removeSettings))
	if restarts {
		add(plan.Do("wait for k3s", s.awaitK3s))
	}
	return changes
}

func (s *setup) stopAndDisable(ctx context.Context, unit systemd.Unit) error {
	err := s.systemd.Stop(ctx, unit)
	if unit.Enabled("") {
		err = errors.Join(err, s.systemd.Disable(ctx, unit))
	}
	return err
}

// removeK3s keeps the cluster's data and volumes: `hub init` has started that cluster, but others have filled it.
func (s *setup) removeK3s() []plan.Change {
	agent := k3s.Agent{DataDir: s.server.dataDir}
	const what = "remove k3s's containers, pod network, rules and unpacked programs"
	changes := plan.Do(what, func(ctx context.Context) error {
		if err := k3s.ClearPods(); err != nil {
			return err
		}
		err := errors.Join(firewall.RemoveK3s(ctx, agent.BundledTools()), k3s.RemoveTrees(agent.Leftovers()...))
		if err != nil {
			s.Sink.Warn("some of k3s stays: %v", err)
		}
		return nil
	})
	if !disk.Exists(downloadedFile) {
		return changes
	}
	if target, _ := os.Readlink(kubectlPath); target == filepath.Base(host.K3sPath) {
		changes = append(changes, plan.Remove(kubectlPath)...)
	}
	return append(changes, plan.Remove(host.K3sPath)...)
}

// removeNetwork needs the hub to be stopped. Of an adopted link it removes only the hub's peers.
func (s *setup) removeNetwork(ctx context.Context) error {
	if s.config.Adopt && s.Root.Has(host.HubState) {
		if err := hub.RemovePeers(ctx, s.Root, s.config.Interface); err != nil {
			s.Sink.Warn("the hub's peers may stay on %s until wg-quick restarts: %v", s.config.Interface, err)
		}
	}
	rules := errors.Join(firewall.Rules{}.Apply(), firewall.RemoveForwarding(s.config.Interface))
	if errors.Is(rules, firewall.ErrUnavailable) {
		rules = nil
	}
	_, err := wireguard.RemoveAll()
	return errors.Join(rules, err)
}

// removeState renames the folder first, so that no run finds half a hub.
func (s *setup) removeState(context.Context) error {
	dir := s.Root.At(host.HubState)
	if err := os.RemoveAll(dir + ".gone"); err != nil || !disk.Exists(dir) {
		return err
	}
	return errors.Join(disk.Rename(dir, dir+".gone"), os.RemoveAll(dir+".gone"))
}

func (s *setup) removeSettings(context.Context) error {
	err := errors.Join(os.RemoveAll(s.Root.At(filepath.Dir(host.PausedK3s))),
		disk.Remove(s.Root.At(downloadedFile), s.Root.At(host.HubConfig), s.Root.At(leftFile)))
	for _, file := range []string{s.Root.At(host.HubConfig), s.Root.At(host.HubState), s.server.ownPath,
		s.Root.At(systemd.K3sServerDropIn().Path)} {
		_ = os.Remove(filepath.Dir(file)) // A folder that holds other people's files stays.
	}
	return err
}

func (s *setup) downAdvice() (next []string) {
	const revoke = "To end the hub's kubeconfigs, run: " +
		"kubectl delete -n kube-system sa,clusterrolebinding -l wgjoin/kubeconfig"
	data := s.Root.At(s.server.dataDir)
	switch {
	case s.NoStart:
		next = append(next,
			"Restart k3s, or stop it: it still has the hub's flags, and its ports are open again. "+revoke)
	case s.server.command.Foreign:
		next = append(next, fmt.Sprintf("k3s runs with its own flags again, and its ports %d, 10250 and 8472 are "+
			"no longer closed. Delete the Nodes of any workers with kubectl. %s", s.config.APIPort, revoke))
	default:
		next = append(next, "The cluster's data and volumes stay in "+data+", and its config in "+
			s.Root.At("/etc/rancher")+". A new `hub init` goes on with them; delete both for a new cluster.")
	}
	if len(s.config.K3sArgs) > 0 {
		next = append(next,
			"k3s no longer gets the flags of --k3s-arg. Put any that its data needs in "+k3s.DefaultConfig+".")
	}
	if s.Root.Has(backupDir) {
		next = append(next, "The backups in "+s.Root.At(backupDir)+" stay, and hold the hub's keys.")
	}
	return next
}
