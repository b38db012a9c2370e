package leave

import (
	"cmp"
	"context"
	"os"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/credprovider"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// serviceLink is what enables wgjoin.service.
const serviceLink = "/etc/systemd/system/multi-user.target.wants/" + string(systemd.Service)

// checkConfined fails if a link, or a path in the state, would lead a `down --root` out of its folder.
func checkConfined(root host.Root, node state.Node) error {
	return root.CheckConfined(host.WorkerConfig, host.NodeState, host.EditLock, serviceLink, systemd.K3sDropIn("").Path,
		credprovider.ProgramFile, credprovider.ConfigFile,
		cmp.Or(node.Downloaded, host.K3sPath), cmp.Or(node.DataDir, k3s.DefaultDataDir)+"/agent/file")
}

// removeK3s removes what k3s's own uninstall does, but for the operator's files and volumes. Where something else has
// installed k3s, that keeps k3s's files. It only warns: k3s is stopped, and nothing here can make it join again.
func removeK3s(node state.Node, units *host.Systemd, sink progress.Sink) []plan.Change {
	agent := node.Agent("")
	if !units.Root.Live() || !holdsK3s("") {
		return nil
	}
	try := func(what string, work func(context.Context) error) []plan.Change {
		return plan.Do(what, func(ctx context.Context) error {
			if err := work(ctx); err != nil {
				sink.Warn("cannot wholly %s: %v", what, err)
			}
			return nil
		})
	}
	changes := try("remove k3s's iptables rules",
		func(ctx context.Context) error { return firewall.RemoveK3s(ctx, agent.BundledTools()) })
	if !systemd.K3sAgentFile().Ours("") {
		return changes
	}
	if volumes, _ := os.ReadDir(agent.Volumes()); len(volumes) > 0 {
		sink.Warn("%s stays, since it holds persistent volumes", agent.Volumes())
	}
	return append(changes, try("remove the state of k3s, containerd and the kubelet",
		func(context.Context) error { return k3s.RemoveTrees(agent.Leftovers()...) })...)
}

func stopServices(units *host.Systemd) (changes []plan.Change) {
	if !units.Root.Live() {
		return plan.Remove(units.Root.At(serviceLink))
	}
	if systemd.Service.Enabled("") {
		changes = host.Do("disable", units.Disable, systemd.Service)
	}
	if !holdsK3s("") && !state.Running("") {
		return changes
	}
	const what = "stop wgjoin.service, and any k3s that it runs"
	return append(changes, plan.Do(what, func(ctx context.Context) (err error) {
		// k3s stops while the tunnel is up, and once more in case the service started it meanwhile.
		if holdsK3s("") {
			err = units.Stop(ctx, systemd.K3sAgent)
		}
		if err == nil {
			err = units.Stop(ctx, systemd.Service)
		}
		if err == nil && holdsK3s("") {
			err = join.HaltK3s(ctx, units)
		}
		return err
	})...)
}

// removeFiles removes last what tells a second `down` what there is to remove. The node
// password stays: while the Node exists, the server lets only that password use its name.
func removeFiles(node state.Node, units *host.Systemd, sink progress.Sink) (changes []plan.Change) {
	root, k3sUnit := units.Root, systemd.K3sAgentFile()
	add := func(more []plan.Change) { changes = append(changes, more...) }
	if files := node.Agent(root).CredentialFiles(); holdsK3s(root) && len(files) > 0 {
		add(plan.Do("remove k3s's certificates for the cluster",
			func(context.Context) error { return disk.Remove(files...) }))
	}
	// An installer that was run since has made the binary its own.
	if node.Downloaded != "" && (k3sUnit.Ours(string(root)) || !systemd.K3sAgent.Installed(string(root))) {
		add(plan.Remove(root.At(node.Downloaded)))
	}
	if file, err := os.ReadFile(root.At(host.WorkerConfig)); settings.MadeByUs(file) {
		add(plan.Remove(root.At(host.WorkerConfig)))
	} else if err == nil {
		sink.Warn("%s stays, since wgjoin did not make it; it may hold a key and a token", root.At(host.WorkerConfig))
	}
	add(credprovider.Wiring{Root: root}.Changes(sink))
	add(plan.Remove(root.At(host.EnvFile), root.At(state.ReadyFile), root.At(state.LastJoinFile),
		root.At(state.LeavingFile)))
	ours := units.Remove(systemd.ServiceFile(), k3sUnit, systemd.K3sDropIn(""))
	add(ours)
	if (len(ours) > 0 || node.Name != "") && root.Live() { // An earlier `down` may have ended just here.
		add(units.Reloading())
	}
	if dir := root.At(state.SetAsideDir); disk.Exists(dir) {
		add(plan.Do("remove "+dir, func(context.Context) error { return os.RemoveAll(dir) }))
	}
	add(plan.Remove(root.At(state.InviteFile), root.At(state.EnrolmentFile), root.At(host.NodeState)))
	return changes
}
