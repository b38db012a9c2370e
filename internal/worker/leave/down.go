package leave

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/control"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// Down drains the node, leaves the cluster and removes what wgjoin made. It can be run again after any failure.
func Down(ctx context.Context, from sources.Sources, sink progress.Sink) error {
	root := from.Root
	units := &host.Systemd{Root: root}
	defer units.Close()

	if err := host.RequireRoot("down"); err != nil {
		return err
	}
	drainTimeout, err := readDrainTimeout(from)
	if err != nil {
		return err
	}
	if err := checkConfined(root, readNodeOrZero(root)); err != nil {
		return err
	}
	unlock, err := control.LockEdits(ctx, units)
	if err != nil {
		return err
	}
	defer unlock()
	if root.Has(host.HubConfig) {
		return fault.Usage("this machine is a hub, and `down` would cut off every worker",
			"to remove one worker, run: wgjoin hub remove NAME; to take the hub down: wgjoin hub down")
	}

	d := &departure{
		root:  root,
		units: units,
		hubs:  hubclient.New(root),
		sink:  sink,
		node:  readNodeOrZero(root), // An `up` may have had the lock since the first read.
	}
	d.doubt = doubtOwnership(ctx, from, d.node)
	if err := d.drain(ctx, drainTimeout); err != nil {
		return err
	}
	// From here on, to stop would leave the machine neither a member nor gone.
	if err := d.remove(context.WithoutCancel(ctx)); err != nil {
		return err
	}

	if !d.changed {
		sink.Note("nothing of wgjoin's is on this machine")
		return nil
	}
	d.advise()
	sink.Note("removed what wgjoin had made on this machine")
	return nil
}

// readNodeOrZero passes over damaged state, which must not keep a machine from being cleaned. doubtOwnership keeps such
// a machine from touching the cluster.
func readNodeOrZero(root host.Root) state.Node {
	node, _ := state.ReadNode(root)
	return node
}

// Question returns what to ask a person before Down, or "" where Down will refuse.
func Question(root host.Root) string {
	if root.Has(host.HubConfig) {
		return ""
	}
	node := readNodeOrZero(root)
	if node.Name == "" {
		return "This will remove wgjoin's settings, keys and tunnel from this machine."
	}
	return "This will drain Node " + node.Name + ", take it out of the cluster, and remove what wgjoin made here."
}

// readDrainTimeout needs no IMDS, and falls back on the default if the config file is damaged.
func readDrainTimeout(from sources.Sources) (time.Duration, error) {
	if from.Given.Has(settings.DrainTimeout) {
		given := &settings.Checker{Layer: from.Given}
		timeout := settings.Field(given, settings.DrainTimeout, settings.ParseDuration)
		return timeout, given.Problems.Err()
	}
	if saved, err := settings.ParseDuration(from.File().Layer.Get(settings.DrainTimeout).Text()); err == nil {
		return saved, nil
	}
	return settings.ParseDuration(settings.Layer{}.Get(settings.DrainTimeout).Text())
}

// doubtOwnership returns why the Node and the keys on this disk may be another machine's, or "".
func doubtOwnership(ctx context.Context, from sources.Sources, node state.Node) string {
	switch {
	case node.Version == 0 && !from.Root.Has(state.EnrolmentFile) && !from.Root.Has(host.NodeState):
		return ""
	case from.Root != "":
		return "they are under --root"
	case node.InstanceID == "": // No cloud need be asked.
		return spec.Here{Hardware: host.Hardware()}.Doubt(node)
	default:
		return from.Here(ctx).Doubt(node)
	}
}

// departure is one run of `down`.
type departure struct {
	root  host.Root
	units *host.Systemd
	hubs  *hubclient.Client
	sink  progress.Sink
	node  state.Node

	// doubt is why the cluster is left alone, or "".
	doubt string
	// ranK3s says that wgjoin's drop-in ran k3s, and leftHub that the hub knows that the node has left.
	ranK3s  bool
	leftHub bool
	changed bool
}

// record is the sink of all that shows that there was something to do.
func (d *departure) record(event progress.Event) {
	d.changed = true
	d.sink(event)
}

func (d *departure) drain(ctx context.Context, timeout time.Duration) error {
	if d.doubt != "" || d.node.Name == "" {
		return nil
	}
	// Without the file, only the next join would lift the notice of a `down` that is killed.
	_ = disk.Write(d.root.At(state.LeavingFile), nil, 0o600)

	err := drainer{root: d.root, hubs: d.hubs}.toLeave(ctx, timeout, d.record)
	if fault.Has(err, protocol.RunsElsewhere) {
		d.doubt = fault.From(err).What
		return nil
	}
	return err
}

// remove stops the services before the goodbye, so that nothing joins again.
func (d *departure) remove(ctx context.Context) error {
	if err := plan.Apply(ctx, stopServices(d.units), d.record); err != nil {
		return err
	}
	d.ranK3s = holdsK3s(d.root)
	if d.doubt == "" {
		d.leftHub = d.sayGoodbye(ctx)
	}

	if d.root == "" {
		if err := errors.Join(network.Remove(d.record), direct.RemoveTable(d.record)); err != nil {
			return err
		}
	}
	removals := slices.Concat(removeK3s(d.node, d.units, d.sink), removeFiles(d.node, d.units, d.sink))
	if err := plan.Apply(ctx, removals, d.record); err != nil {
		return err
	}
	for _, file := range []string{host.WorkerConfig, host.NodeState, systemd.K3sDropIn("").Path} {
		_ = os.Remove(d.root.At(filepath.Dir(file))) // A folder that holds other people's files stays.
	}
	return nil
}

// sayGoodbye reports whether the hub now knows that this node has left.
func (d *departure) sayGoodbye(ctx context.Context) bool {
	_, err := hubclient.Post(ctx, d.hubs, protocol.GoodbyeRoute, protocol.Goodbye{BootID: k3s.BootID()})
	sink := progress.Sink(d.record)
	switch {
	case err == nil:
		sink.Changed("leave the hub, which removes the Node")
		return true
	case hasNoLease(err):
		return true
	case errors.Is(err, hubclient.ErrNotEnrolled):
		return false
	default:
		sink.Warn("%v", err)
		return false
	}
}

// advise names what is left for the operator to do.
func (d *departure) advise() {
	if advice := clusterAdvice(d.node, d.doubt, d.leftHub); advice != "" {
		d.sink.Warn("%s", advice)
	}
	switch {
	case d.root != "":
		d.sink.Warn("with --root, this machine's links, firewall and services are left as they are")
	case d.node.Name != "" && !d.ranK3s:
		d.sink.Warn("wgjoin does not run k3s here; stop it yourself")
	case d.ranK3s && systemd.K3sAgent.Installed(""):
		d.sink.Warn("k3s stays installed, since wgjoin did not install it; to remove it, %s",
			host.HowToUninstall(d.root, systemd.K3sAgent))
	}
}

// clusterAdvice says how to remove a Node that may still be in the cluster, or returns "".
func clusterAdvice(node state.Node, doubt string, leftHub bool) string {
	removal := "on the server run: kubectl delete node " + node.Name
	if node.Hub != "" || node.Name == "" {
		removal = "on the hub run: wgjoin hub remove " + cmp.Or(node.Name, "NAME")
	}

	switch {
	case doubt != "":
		return "the cluster was left as it is, since the Node and the keys may be another machine's: " + doubt +
			"\n  if the Node should go too, " + removal
	case node.Hub != "" && !leftHub:
		return "the hub may still count this node; " + removal
	case node.Hub == "" && node.Name != "":
		return "the Node is still in the cluster; " + removal
	default:
		return ""
	}
}
