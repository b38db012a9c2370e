package leave

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/join"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// Down drains the node, leaves the cluster and removes what wgjoin made. It can be run again after any failure.
func Down(ctx context.Context, from sources.Sources, sink progress.Sink) error {
	root, units := from.Root, &host.Systemd{Root: from.Root}
	defer units.Close()
	drainTimeout, err := readDrainTimeout(from)
	if err = cmp.Or(host.RequireRoot("down"), err); err != nil {
		return err
	}
	unlock, err := state.LockEdits(ctx, units)
	if err != nil {
		return err
	}
	defer unlock()
	if root.Has(host.HubConfig) {
		return fault.Usage("this machine is a hub, and `down` would cut off every worker",
			"to remove one worker, run: wgjoin hub remove NAME")
	}
	node, _ := state.ReadNode(root) // Damaged state must not keep a machine from being cleaned.
	changed := false
	counted := progress.Sink(func(event progress.Event) {
		changed = true
		sink(event)
	})
	if node.Name != "" {
		if err := drainToLeave(ctx, root, drainTimeout, counted); err != nil {
			return err
		}
	}
	if err := plan.Apply(ctx, stopServices(units), counted); err != nil {
		return err
	}
	ranK3s, left := holdsK3s(root), sayGoodbye(ctx, root, counted)
	if err := network.Remove(counted); err != nil {
		return err
	}
	if err := plan.Apply(ctx, removeFiles(node, units, sink), counted); err != nil {
		return err
	}
	for _, file := range []string{host.WorkerConfig, host.NodeState, systemd.K3sDropIn("").Path} {
		_ = os.Remove(root.At(filepath.Dir(file))) // A folder that holds other people's files stays.
	}

	const stopIt = "wgjoin does not run k3s here; stop it yourself"
	switch {
	case !changed:
		sink.Changed("nothing of wgjoin's is on this machine")
	case node.Hub != "":
		if !left {
			sink.Warn("the hub may still count this node; there, run: wgjoin hub remove %s", node.Name)
		}
		if !ranK3s {
			sink.Warn(stopIt)
		}
	case node.Name != "" && !ranK3s:
		sink.Warn(stopIt+", and on the server run: kubectl delete node %s", node.Name)
	case node.Name != "":
		sink.Warn("the Node is still in the cluster; on the server run: kubectl delete node %s", node.Name)
	}
	return nil
}

// readDrainTimeout needs no IMDS, and falls back on the default if the config file is damaged.
func readDrainTimeout(from sources.Sources) (time.Duration, error) {
	if given := (&settings.Checker{Layer: from.Given}); given.Layer.Has(settings.DrainTimeout) {
		return settings.Field(given, settings.DrainTimeout, settings.ParseDuration), given.Problems.Err()
	}
	if saved, err := settings.ParseDuration(from.File().Layer.Get(settings.DrainTimeout).Text()); err == nil {
		return saved, nil
	}
	return settings.ParseDuration(settings.Layer{}.Get(settings.DrainTimeout).Text())
}

// holdsK3s reports whether wgjoin's drop-in runs k3s.
func holdsK3s(root host.Root) bool { return root.Has(systemd.K3sDropIn("").Path) }

func stopServices(units *host.Systemd) (changes []plan.Change) {
	if !units.Root.Live() {
		return nil
	} else if systemd.Service.Enabled("") {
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
	add(plan.Remove(root.At(host.EnvFile), root.At(state.ReadyFile), root.At(state.LastJoinFile)))
	ours := units.Remove(systemd.ServiceFile(), k3sUnit, systemd.K3sDropIn(""))
	if add(ours); (len(ours) > 0 || node.Name != "") && root.Live() { // An earlier `down` may have ended just here.
		add(units.Reloading())
	}
	if dir := root.At(state.SetAsideDir); disk.Exists(dir) {
		add(plan.Do("remove "+dir, func(context.Context) error { return os.RemoveAll(dir) }))
	}
	add(plan.Remove(root.At(state.InviteFile), root.At(state.EnrolmentFile), root.At(host.NodeState)))
	return changes
}

// sayGoodbye reports whether the hub now knows that this node has left.
func sayGoodbye(ctx context.Context, root host.Root, sink progress.Sink) (left bool) {
	err := withHub(ctx, root, func(ctx context.Context, hub *protocol.Client) error {
		_, err := protocol.GoodbyeRoute.Post(ctx, hub, struct{}{})
		if left = err == nil || forgotten(err); err == nil {
			sink.Changed("leave the hub, which removes the Node")
		}
		return err
	})
	if err != nil && !left {
		sink.Warn("%v", err)
	}
	return left
}
