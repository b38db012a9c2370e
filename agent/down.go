package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/firewall"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Down drains the node, leaves the cluster and removes what wgjoin made. It can be run again after any failure.
func Down(ctx context.Context, in settings.Input, sink progress.Sink) error {
	d := teardown{root: root(in.Root)}
	defer d.systemd.Close()
	if err := host.RequireRoot("down"); err != nil {
		return err
	}
	drainTimeout, err := readDrainTimeout(in)
	if err != nil {
		return err
	}
	unlock, err := lockEdits(ctx, d.root, &d.systemd)
	if err != nil {
		return err
	}
	defer unlock()
	if disk.Exists(d.root.at(host.HubConfig)) {
		return &fault.Error{Kind: fault.Invalid, What: "this machine is a hub, and `down` would cut off every worker", Fix: "to remove one worker, run: wgjoin hub remove NAME"}
	}
	d.node, _ = readState(d.root) // Damaged state must not keep a machine from being cleaned.
	d.ranK3s = disk.Exists(d.root.at(systemd.K3sDropIn("").Path))

	changed := false
	counted := progress.Sink(func(event progress.Event) {
		changed = true
		sink(event)
	})
	if d.node.NodeName != "" {
		if err := drainToLeave(ctx, d.root, drainTimeout, k3s.AgentRuns(), counted); err != nil {
			return err
		}
	}
	if err := plan.Apply(ctx, d.stopChanges(), counted); err != nil {
		return err
	}
	left := sayGoodbye(ctx, d.root, counted)
	if err := removeNetwork(counted); err != nil {
		return err
	}
	if err := plan.Apply(ctx, d.fileChanges(sink), counted); err != nil {
		return err
	}
	for _, dir := range []string{filepath.Dir(configFile), filepath.Dir(stateFile), filepath.Dir(systemd.K3sDropIn("").Path)} {
		_ = os.Remove(d.root.at(dir)) // A folder that holds other people's files stays.
	}

	switch {
	case !changed:
		sink.Changed("nothing of wgjoin's is on this machine")
	case d.node.Hub != "":
		if !left {
			sink.Warn("the hub may still count this node; there, run: wgjoin hub remove %s", d.node.NodeName)
		}
		if !d.ranK3s {
			sink.Warn("wgjoin does not run k3s here; stop it yourself")
		}
	case d.node.NodeName != "" && !d.ranK3s:
		sink.Warn("wgjoin does not run k3s here; stop it yourself, and on the server run: kubectl delete node %s", d.node.NodeName)
	case d.node.NodeName != "":
		sink.Warn("the Node is still in the cluster; on the server run: kubectl delete node %s", d.node.NodeName)
	}
	return nil
}

// readDrainTimeout needs no IMDS, and falls back on the default if the config file is damaged.
func readDrainTimeout(in settings.Input) (time.Duration, error) {
	s := openSources(in)
	for _, layer := range []settings.Layer{s.given, s.readFile().Layer} {
		c := &settings.Checker{Layer: layer}
		if timeout := settings.Field(c, settings.DrainTimeout, settings.ParseDuration); layer.Has(settings.DrainTimeout) && (len(c.Problems) == 0 || s.given.Has(settings.DrainTimeout)) {
			return timeout, c.Problems.Err()
		}
	}
	return settings.ParseDuration(settings.Layer{}.Get(settings.DrainTimeout).Text())
}

type teardown struct {
	root    root
	systemd systemd.Manager
	node    state
	ranK3s  bool
}

func (d *teardown) live() bool { return d.root == "" && systemd.Booted() }

func (d *teardown) stopChanges() []plan.Change {
	if !d.live() {
		return nil
	}
	var changes []plan.Change
	if systemd.Service.Enabled("") {
		changes = append(changes, plan.Change{What: "disable wgjoin.service", Apply: func(ctx context.Context) error { return d.systemd.Disable(ctx, systemd.Service) }})
	}
	if d.ranK3s || disk.Locked(runLockFile) {
		changes = append(changes, plan.Change{What: "stop wgjoin.service, and any k3s that it runs", Apply: func(ctx context.Context) error {
			// k3s stops while the tunnel is up, and once more in case the service started it meanwhile.
			if d.ranK3s {
				if err := d.systemd.Stop(ctx, systemd.K3sAgent); err != nil {
					return err
				}
			}
			if err := d.systemd.Stop(ctx, systemd.Service); err != nil {
				return err
			}
			if d.ranK3s = disk.Exists(systemd.K3sDropIn("").Path); !d.ranK3s {
				return nil
			}
			return haltK3s(ctx, &d.systemd)
		}})
	}
	return changes
}

func removeNetwork(sink progress.Sink) error {
	links, err := wireguard.RemoveAll()
	for _, name := range links {
		sink.Changed("delete " + name)
	}
	if err != nil {
		return err
	}
	var none firewall.Rules
	if gone, err := none.InForce(); gone || errors.Is(err, firewall.ErrUnavailable) {
		return nil
	}
	if err := none.Apply(); err != nil {
		return err
	}
	sink.Changed(none.String())
	return nil
}

// fileChanges removes last what tells a second `down` what there is to remove. The node
// password stays: while the Node exists, the server lets only that password use its name.
func (d *teardown) fileChanges(sink progress.Sink) []plan.Change {
	var changes []plan.Change
	if files := d.node.agent(d.root).CredentialFiles(); d.ranK3s && len(files) > 0 {
		changes = append(changes, plan.Change{What: "remove k3s's certificates for the cluster", Apply: func(context.Context) error { return disk.Remove(files...) }})
	}
	k3sUnit := systemd.K3sAgentFile()
	// An installer that was run since has made the binary its own.
	if d.node.Downloaded != "" && (k3sUnit.Ours(string(d.root)) || !systemd.K3sAgent.Installed(string(d.root))) {
		changes = append(changes, plan.Remove(d.root.at(d.node.Downloaded))...)
	}
	if file, err := os.ReadFile(d.root.at(configFile)); settings.MadeByUs(file) {
		changes = append(changes, plan.Remove(d.root.at(configFile))...)
	} else if err == nil {
		sink.Warn("%s stays, since wgjoin did not make it; it may hold a key and a token", d.root.at(configFile))
	}

	var units []plan.Change
	for _, file := range []systemd.File{systemd.ServiceFile(), k3sUnit, systemd.K3sDropIn("")} {
		if file.Ours(string(d.root)) {
			units = append(units, plan.Remove(d.root.at(file.Path))...)
		}
	}
	if (len(units) > 0 || d.node.NodeName != "") && d.live() { // An earlier `down` may have got no further than the files.
		units = append(units, plan.Change{What: "reload systemd", Apply: d.systemd.Reload})
	}
	changes = slices.Concat(changes, plan.Remove(d.root.at(envFile), d.root.at(readyFile), d.root.at(recordFile)), units)
	if dir := d.root.at(setAsideDir); disk.Exists(dir) {
		changes = append(changes, plan.Change{What: "remove " + dir, Apply: func(context.Context) error { return os.RemoveAll(dir) }})
	}
	return append(changes, plan.Remove(d.root.at(inviteFile), d.root.at(enrolmentFile), d.root.at(stateFile))...)
}

// sayGoodbye reports whether the hub now knows that this node has left.
func sayGoodbye(ctx context.Context, r root, sink progress.Sink) (left bool) {
	err := withHub(ctx, r, func(ctx context.Context, client *protocol.Client) error {
		err := client.Goodbye(ctx)
		if left = err == nil || forgottenBy(err); err == nil {
			sink.Changed("leave the hub, which removes the Node")
		}
		return err
	})
	if err != nil && !left {
		sink.Warn("%v", err)
	}
	return left
}
