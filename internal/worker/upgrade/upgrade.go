// Package upgrade is `wgjoin upgrade` on a worker: it replaces k3s, and puts the old one back if the new one fails.
package upgrade

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/textfile"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// Options are how to go about it.
type Options struct {
	Root    host.Root
	Release host.Release
	DryRun  bool
	// Timeout is how long k3s gets to come up.
	Timeout time.Duration
	Sink    progress.Sink
}

type upgrade struct {
	Options
	units  *host.Systemd
	saved  state.Node
	reader *k3s.NodeReader
	// previous is the old binary, which is kept until the new one has proved itself. So a second run can
	// finish the job.
	binary, previous string
}

// Run returns once the Node is Ready with the release.
func Run(ctx context.Context, o Options) (result report.Upgrade, err error) {
	u := &upgrade{Options: o, units: &host.Systemd{Root: o.Root}}
	defer u.units.Close()
	if err := u.find(); err != nil {
		return result, err
	}
	defer u.reader.Close()
	if !o.DryRun {
		unlock, err := state.LockEdits(ctx, u.units)
		if err != nil {
			return result, err
		}
		defer unlock()
	}
	node, err := u.check(ctx)
	if err != nil {
		return result, err
	}
	changes, to := u.plan(ctx, node), o.Release.Version.String()
	result = report.Upgrade{From: node.Version, To: to, Outcome: report.Outcome{
		DryRun: o.DryRun, Changes: plan.Lines(changes), Next: []string{},
		Summary: "Node " + node.Name + " runs k3s " + to + ".",
	}}
	if o.DryRun {
		return result, nil
	}
	defer disk.Remove(host.Staged(u.binary)) //nolint:errcheck // The next upgrade replaces it.
	err = plan.Apply(ctx, changes, o.Sink)
	if err != nil && disk.Exists(u.previous) {
		err = u.rollBack(context.WithoutCancel(ctx), err)
	}
	return result, err
}

func (u *upgrade) find() (err error) {
	u.saved, err = state.ReadNode(u.Root)
	if err != nil {
		return err
	}
	u.reader, _ = u.saved.Reader(u.Root)
	command, err := systemd.K3sAgent.Command(string(u.Root))
	switch {
	case u.saved.Server == "" || u.reader == nil:
		return fault.Usage("this machine is neither a hub nor a worker that has joined",
			"to choose k3s for a new one, give --k3s-version to `wgjoin up` or `wgjoin hub init`")
	case !u.saved.StartK3s || !u.Root.Live():
		return host.ErrUpgradeByHand
	}
	u.binary, _ = host.FindK3s(u.Root, command)
	u.previous = u.binary + ".previous"
	return err
}

// check returns the Node, if the release suits its server.
func (u *upgrade) check(ctx context.Context) (*kube.Node, error) {
	node, err := u.reader.Read(ctx)
	var told string
	if err == nil {
		client, _ := u.reader.Client() // It has just been used.
		told, err = client.GitVersion(ctx)
	}
	if err != nil {
		return nil, fault.Wrap(err, "cannot learn the server's version, so the skew cannot be checked",
			"see: wgjoin doctor")
	}
	server, _ := k3sinstall.ParseVersion(told) // A version that is no k3s release passes.
	if err := u.Release.Version.CheckSkew(server); err != nil {
		failure := fault.From(err)
		failure.Fix = "upgrade the server first, or give --k3s-version " + told
		return nil, failure
	}
	return node, nil
}

func (u *upgrade) plan(ctx context.Context, node *kube.Node) (changes []plan.Change) {
	installed, _ := k3sinstall.InstalledVersion(ctx, u.binary) // One that does not run is replaced too.
	if installed != u.Release.Version {
		changes = u.Release.Staging(u.binary, u.Sink)
		if !disk.Exists(u.previous) {
			changes = append(changes, plan.Do("keep the old k3s as "+u.previous,
				func(context.Context) error { return os.Link(u.binary, u.previous) })...)
		}
		changes = append(changes, host.Swapping(u.binary)...)
	}
	if len(changes) > 0 || disk.Exists(u.previous) || node.Version != installed.String() {
		changes = append(changes, plan.Do("restart k3s, whose pods run on, and wait until the Node is Ready",
			func(ctx context.Context) error {
				if err := u.restart(ctx, u.Release.Version); err != nil {
					return err
				}
				return disk.Remove(u.previous)
			})...)
	}
	return append(changes, u.configChanges()...)
}

// configChanges keeps a k3s-version that was saved from naming the old release.
func (u *upgrade) configChanges() []plan.Change {
	old, _ := textfile.Read(host.WorkerConfig) // Without one, there is nothing to change.
	layer := settings.Layer{}
	layer.Set(settings.K3sVersion, "", u.Release.Version.String())
	data, err := settings.OfWorker().Update(old, layer)
	if err != nil || !settings.OfWorker().ParseFile(old, "", "").Layer.Has(settings.K3sVersion) {
		return nil
	}
	return plan.Write(host.WorkerConfig, data, 0o600)
}

// restart goes by the version too: the Node stays Ready for a while after its kubelet has ended.
func (u *upgrade) restart(ctx context.Context, version k3sinstall.Version) error {
	if err := u.units.Restart(ctx, systemd.K3sAgent); err != nil {
		return err
	}
	return u.units.Await(ctx, systemd.K3sAgent, u.Timeout, u.Sink, func(ctx context.Context) error {
		node, err := u.reader.Read(ctx)
		if err != nil {
			return err
		}
		if version != (k3sinstall.Version{}) && node.Version != version.String() {
			return errors.New("its Node still shows " + node.Version)
		}
		return k3s.CheckNode(node, u.saved.Address)
	})
}

func (u *upgrade) rollBack(ctx context.Context, cause error) error {
	failure := fault.From(cause)
	err := disk.Rename(u.previous, u.binary)
	if err == nil {
		err = disk.Remove(u.previous) // A rename does nothing if both are names of one file.
	}
	old, _ := k3sinstall.InstalledVersion(ctx, u.binary) // If it does not run, the restart says so.
	if err == nil {
		err = u.restart(ctx, old)
	}
	failure.Kind = fault.Final
	if err != nil {
		failure.Fix += "\nputting the old k3s back has failed too: " + err.Error()
	} else {
		failure.Fix += "\nthe old k3s " + old.String() + " is back, and the Node is Ready"
	}
	return failure
}
