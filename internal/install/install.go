// Package install plans what a worker and the hub both need of a machine: this binary, a service that runs it, and k3s.
package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3sflags"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	// K3sPath is where a downloaded k3s goes.
	K3sPath = "/usr/local/bin/k3s"
	// WorkerConfig holds a worker's settings.
	WorkerConfig = "/etc/wgjoin/config.yaml"
	// EnvFile holds the flags that its k3s gets from them.
	EnvFile = "/etc/wgjoin/k3s-install.env"
	// EditLock keeps apart the commands that change the machine.
	EditLock = "/run/wgjoin/edit.lock"
	// NodeState is a worker's state, so a machine that has it is no hub.
	NodeState = "/var/lib/wgjoin/node.json"
)

// RequireRoot fails for any other user.
func RequireRoot(command string) error {
	if os.Geteuid() != 0 {
		return &fault.Error{Kind: fault.Invalid, What: "wgjoin " + command + " needs root", Fix: "run it with sudo"}
	}
	return nil
}

// UnitState gives the zero State where systemd cannot be asked, as in a dry run under another root.
func UnitState(ctx context.Context, manager *systemd.Manager, root string, unit systemd.Unit) (systemd.State, error) {
	if root != "" || !systemd.Booted() {
		return systemd.State{}, nil
	}
	return manager.State(ctx, unit)
}

// Service returns what it takes for unit to be enabled and to run this binary. It is restarted if restart says so, or it runs an older one.
func Service(ctx context.Context, manager *systemd.Manager, root string, unit systemd.Unit, file systemd.File, restart bool, sink progress.Sink) ([]plan.Change, error) {
	state, err := UnitState(ctx, manager, root, unit)
	if err != nil {
		return nil, err
	}
	place := PlaceBinary(root, sink)
	running, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", state.PID)) // Only root can tell.
	restart = restart || len(place) > 0 || strings.HasSuffix(running, " (deleted)")
	return append(place, Unit(manager, root, unit, state, restart, file)...), nil
}

// Unit returns what it takes for a unit in this state to have these files, be enabled, and run.
func Unit(manager *systemd.Manager, root string, unit systemd.Unit, state systemd.State, restart bool, files ...systemd.File) []plan.Change {
	var changes []plan.Change
	add := func(what string, apply func(context.Context) error) {
		changes = append(changes, plan.Do(what, apply)...)
	}
	for _, file := range files {
		changes = append(changes, plan.Write(filepath.Join(root, file.Path), file.Content, 0o644)...)
	}
	if !unit.Enabled(root) {
		add("enable "+string(unit), func(ctx context.Context) error { return manager.Enable(ctx, unit) })
	}
	if len(changes) > 0 || state.Stale {
		add("reload systemd", manager.Reload)
	}
	if restart && state.Running() {
		add("restart "+string(unit), func(ctx context.Context) error { return Restart(ctx, manager, unit) })
	} else if state.Active != "active" {
		add("start "+string(unit), func(ctx context.Context) error { return manager.Start(ctx, unit) })
	}
	return changes
}

// Restart stops a unit and queues its start, even if ctx ends in between.
func Restart(ctx context.Context, manager *systemd.Manager, unit systemd.Unit) error {
	return errors.Join(manager.Stop(ctx, unit), manager.Start(context.WithoutCancel(ctx), unit))
}

// SearchPath is where systemd looks for a unit's program, in order.
func SearchPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}
}

// PlaceBinary makes sure that systemd finds this wgjoin at the next boot too, wherever it was called from.
func PlaceBinary(root string, sink progress.Sink) []plan.Change {
	const self, local = "/proc/self/exe", "/usr/local/bin"
	for _, dir := range SearchPath() {
		if found := filepath.Join(root, dir, "wgjoin"); disk.Exists(found) {
			if disk.SameFile(self, found) || sameContent(self, found) {
				return nil
			}
			if dir != local { // It is a package's, or at least not where we would have put it.
				sink.Warn("the service runs %s, which differs from this wgjoin", found)
				return nil
			}
			break
		}
	}
	path := filepath.Join(root, local, "wgjoin")
	return plan.Do("copy this wgjoin to "+path, func(context.Context) error { return disk.Copy(self, path, 0o755) })
}

func sameContent(a, b string) bool {
	dataA, errA := os.ReadFile(a)
	dataB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}

// FindK3s returns where k3s is, looking first at what its unit runs, or where it will be if it is not found.
func FindK3s(root string, unit systemd.Command) (path string, found bool) {
	candidates := []string{K3sPath, "/usr/bin/k3s", "/opt/bin/k3s"}
	if len(unit.Words) > 0 {
		candidates = append([]string{unit.Words[0]}, candidates...)
	}
	for _, path := range candidates {
		if info, err := os.Stat(filepath.Join(root, path)); err == nil && info.Mode().IsRegular() && k3sflags.CheckText(path, true) == nil {
			return path, true
		}
	}
	return K3sPath, false
}

// Release says which k3s to download, and from where.
type Release struct {
	k3sinstall.Download
	// Version wins over Channel. With neither, it is the stable channel.
	Version k3sinstall.Version
	Channel string
}

// ReadRelease parses the settings that say so.
func ReadRelease(c *settings.Checker) Release {
	return Release{
		Version: settings.Field(c, settings.K3sVersion, k3sinstall.ParseVersion),
		Channel: settings.Field(c, settings.K3sChannel, settings.ParseChannel),
		Download: k3sinstall.Download{
			Channels: settings.Field(c, settings.K3sChannelURL, settings.ParseURL),
			Mirror:   settings.Field(c, settings.K3sMirror, settings.ParseURL),
		},
	}
}

// Choose returns the version to download.
func (r Release) Choose(ctx context.Context) (k3sinstall.Version, error) {
	if r.Version != (k3sinstall.Version{}) {
		return r.Version, nil
	}
	return r.Resolve(ctx, cmp.Or(r.Channel, "stable"))
}

// Watch makes downloads tell sink how far they are.
func (r *Release) Watch(version k3sinstall.Version, sink progress.Sink) {
	waiting := fmt.Errorf("k3s %s is still being downloaded from %s", version, r.Mirror.Host)
	var last time.Time
	r.Progress = func(done, total int64) {
		if time.Since(last) > 100*time.Millisecond || done == total {
			last = time.Now()
			sink(progress.Event{Kind: progress.Bytes, Done: done, Total: total})
			sink.Waiting(waiting)
		}
	}
}

// Fetch downloads version to K3sPath.
func (r Release) Fetch(ctx context.Context, version k3sinstall.Version, sink progress.Sink) error {
	r.Watch(version, sink)
	sink.Waiting(fmt.Errorf("no answer from %s, where k3s is downloaded; set k3s-mirror, or put k3s at %s", r.Mirror.Host, K3sPath))
	return r.Install(ctx, version, K3sPath)
}
