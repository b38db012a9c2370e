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
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// Down drains the node, leaves the cluster and removes what wgjoin made. It can be run again after any failure.
func Down(ctx context.Context, from sources.Sources, sink progress.Sink) error {
	root, units := from.Root, &host.Systemd{Root: from.Root}
	defer units.Close()
	node, _ := state.ReadNode(root) // Damaged state must not keep a machine from being cleaned.
	drainTimeout, err := readDrainTimeout(from)
	err = cmp.Or(host.RequireRoot("down"), err, checkConfined(root, node))
	if err != nil {
		return err
	}
	unlock, err := state.LockEdits(ctx, units)
	if err != nil {
		return err
	}
	defer unlock()
	if root.Has(host.HubConfig) {
		return fault.Usage("this machine is a hub, and `down` would cut off every worker",
			"to remove one worker, run: wgjoin hub remove NAME; to take the hub down: wgjoin hub down")
	}
	node, _ = state.ReadNode(root) // An `up` may have had the lock.
	changed := false
	counted := progress.Sink(func(event progress.Event) {
		changed = true
		sink(event)
	})
	doubt := doubtOwnership(ctx, from, node)
	if doubt == "" && node.Name != "" {
		_ = disk.Write(root.At(state.LeavingFile), nil, 0o600) // Without it, only the next join would lift the notice.
		if err := drainToLeave(ctx, root, drainTimeout, counted); fault.Has(err, protocol.RunsElsewhere) {
			doubt = fault.From(err).What
		} else if err != nil {
			return err
		}
	}

	ctx = context.WithoutCancel(ctx) // From here on, to stop would leave the machine neither a member nor gone.
	if err := plan.Apply(ctx, stopServices(units), counted); err != nil {
		return err
	}
	end := ending{node: node, doubt: doubt, ranK3s: holdsK3s(root)}
	end.left = doubt == "" && sayGoodbye(ctx, root, counted)
	if root == "" {
		if err := network.Remove(counted); err != nil {
			return err
		}
	}
	removals := append(removeK3s(node, units, sink), removeFiles(node, units, sink)...)
	if err := plan.Apply(ctx, removals, counted); err != nil {
		return err
	}
	for _, file := range []string{host.WorkerConfig, host.NodeState, systemd.K3sDropIn("").Path} {
		_ = os.Remove(root.At(filepath.Dir(file))) // A folder that holds other people's files stays.
	}
	if changed {
		end.advise(root, sink)
		sink.Note("removed what wgjoin had made on this machine")
	} else {
		sink.Note("nothing of wgjoin's is on this machine")
	}
	return nil
}

// Question returns what to ask a person before Down, or "" where that will refuse.
func Question(root host.Root) string {
	node, _ := state.ReadNode(root) // A machine whose state is damaged is asked about all the same.
	if root.Has(host.HubConfig) {
		return ""
	}
	if node.Name == "" {
		return "This will remove wgjoin's settings, keys and tunnel from this machine."
	}
	return "This will drain Node " + node.Name + ", take it out of the cluster, and remove what wgjoin made here."
}

// doubtOwnership returns why the Node and the keys on this disk may be another machine's, or "".
func doubtOwnership(ctx context.Context, from sources.Sources, node state.Node) string {
	switch {
	case node.Version == 0 && !from.Root.Has(state.EnrolmentFile) && !from.Root.Has(host.NodeState):
		return ""
	case from.Root != "":
		return "they are under --root"
	case node.InstanceID == "":
		return spec.Here{Hardware: host.Hardware()}.Doubt(node)
	}
	return from.Here(ctx).Doubt(node)
}

// ending is how a `down` has gone.
type ending struct {
	node         state.Node
	doubt        string
	ranK3s, left bool
}

// advise names what is left for the operator to do.
func (e ending) advise(root host.Root, sink progress.Sink) {
	name := cmp.Or(e.node.Name, "NAME")
	removal := "on the server run: kubectl delete node " + name
	if e.node.Hub != "" || e.node.Name == "" {
		removal = "on the hub run: wgjoin hub remove " + name
	}
	switch {
	case e.doubt != "":
		sink.Warn("the cluster was left as it is, since the Node and the keys may be another machine's: %s\n"+
			"  if the Node should go too, %s", e.doubt, removal)
	case e.node.Hub != "" && !e.left:
		sink.Warn("the hub may still count this node; %s", removal)
	case e.node.Hub == "" && e.node.Name != "":
		sink.Warn("the Node is still in the cluster; %s", removal)
	}
	switch {
	case root != "":
		sink.Warn("with --root, this machine's links, firewall and services are left as they are")
	case e.node.Name != "" && !e.ranK3s:
		sink.Warn("wgjoin does not run k3s here; stop it yourself")
	case e.ranK3s && systemd.K3sAgent.Installed(""):
		sink.Warn("k3s stays installed, since wgjoin did not install it; to remove it, %s",
			host.HowToUninstall(root, systemd.K3sAgent))
	}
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

// sayGoodbye reports whether the hub now knows that this node has left.
func sayGoodbye(ctx context.Context, root host.Root, sink progress.Sink) (left bool) {
	err := state.CallHub(ctx, root, func(ctx context.Context, hub *protocol.Client) error {
		_, err := protocol.GoodbyeRoute.Post(ctx, hub, protocol.Goodbye{BootID: k3s.BootID()})
		left = err == nil || forgotten(err)
		if err == nil {
			sink.Changed("leave the hub, which removes the Node")
		}
		return err
	})
	if err != nil && !left {
		sink.Warn("%v", err)
	}
	return left
}
