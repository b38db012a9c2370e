package setup

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/hub/admin"
	"github.com/wgjoin/wgjoin/internal/hub/archive"
	"github.com/wgjoin/wgjoin/internal/hub/backup"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// stagingSuffix marks what has been unpacked and is not yet in its place.
const stagingSuffix = ".wgjoin-restore"

// rebuild puts an archive's k3s in place, and then restores the hub as from any backup.
func rebuild(ctx context.Context, o Options, file io.ReaderAt, snapshot backup.Backup, saved config.Config,
	former []registry.Hub) (none report.HubSetup, err error) {
	s := &setup{Options: o, systemd: host.Systemd{Root: o.Root}, config: saved, backup: &snapshot}
	defer s.systemd.Close()
	if s.isWorker() {
		return none, s.refuseWorker()
	}
	s.server, err = surveyServer(o.Root)
	if err != nil {
		return none, err
	}
	if s.Release.Version == (k3sinstall.Version{}) && s.Release.Channel == "" {
		s.Release.Version, _ = k3sinstall.ParseVersion(snapshot.K3s.Version) // If it has none, the default holds.
	}
	changes, replaced, err := s.rebuildChanges(ctx, file)
	if err != nil {
		return none, err
	}
	lines := append(plan.Lines(changes), "set the hub up from the backup, and start it and k3s")
	if s.DryRun {
		result := report.HubSetup{DryRun: true, Changes: lines, Next: []string{}}
		hostname, _ := os.Hostname()
		result.Hub = saved.Endpoint()
		if strings.EqualFold(snapshot.ServerNode, snapshot.Hostname) {
			result.Next = append(result.Next, renaming(snapshot.ServerNode, strings.ToLower(hostname))...)
		}
		return result, nil
	}
	if replaced {
		question := "This will take the whole cluster back to " + snapshot.Made.Format(time.RFC3339) + "."
		if err := s.Confirm(question, lines); err != nil {
			return none, err
		}
	}
	defer s.clearStaged()
	if err := plan.Apply(ctx, changes, s.Sink); err != nil {
		return none, err
	}
	s.Confirm = agreed // The machine is the backup's by now.
	result, err := restore(ctx, s.Options, snapshot, saved, former)
	result.Changes = append(plan.Lines(changes), result.Changes...)
	return result, err
}

// rebuildChanges fetches and unpacks all before it touches what runs. It reports whether it replaces a server or a hub.
func (s *setup) rebuildChanges(ctx context.Context, file io.ReaderAt) (changes []plan.Change, replaces bool, _ error) {
	running, err := s.stoppable(ctx)
	if err != nil {
		return nil, false, err
	}
	if s.NoStart && admin.NewClient(s.Root).Serving(ctx) {
		return nil, false, errHubRuns
	}
	changes, swap := s.binaryChanges(ctx)
	places := map[string]string{}
	for _, path := range s.backup.K3s.Paths {
		places[path] = s.Root.At(path) + stagingSuffix
	}
	changes = append(changes, plan.Do("unpack the backup", func(ctx context.Context) error {
		s.clearUnpacked()
		return archive.Unpack(ctx, file, places)
	})...)
	if running {
		changes = append(changes, host.Do("stop", s.systemd.Stop, systemd.K3sServer)...)
	}
	changes = append(changes, swap...)
	suffix := ".before-" + time.Now().UTC().Format("20060102T150405")
	for _, path := range s.backup.K3s.Paths {
		at := s.Root.At(path)
		if disk.Exists(at) {
			changes = append(changes, plan.Do("move "+at+" to "+at+suffix,
				func(context.Context) error { return disk.Rename(at, at+suffix) })...)
		}
		changes = append(changes, plan.Do("put the backup's "+path+" in place",
			func(context.Context) error { return disk.Rename(places[path], at) })...)
	}
	link := systemd.WGQuick(s.config.Interface)
	if !s.NoStart && places[wgQuickFile(s.config)] != "" {
		changes = append(changes, s.systemd.Reloading()...)
		changes = append(changes, plan.Do("enable and start "+string(link), func(ctx context.Context) error {
			if err := cmp.Or(s.systemd.Enable(ctx, link), s.systemd.Start(ctx, link)); err != nil {
				return fault.Wrap(err, "cannot start wg-quick", "install wireguard-tools, and run this again")
			}
			return s.systemd.Await(ctx, link, s.Timeout, s.Sink, nothing)
		})...)
	}
	return changes, s.server.hasRun || s.Root.Has(host.HubState), nil
}

// binaryChanges give the machine the k3s that the data is for, in place of any other: k3s cannot go back by itself.
func (s *setup) binaryChanges(ctx context.Context) (fetch, swap []plan.Change) {
	binary, found := host.FindK3s(s.Root, s.server.command)
	if s.NoStart {
		return nil, nil
	}
	if !found {
		return plan.Do("download k3s to "+binary, s.download), nil
	}
	installed, _ := k3sinstall.InstalledVersion(ctx, binary) // One that does not run is replaced too.
	if s.Release.Version == (k3sinstall.Version{}) || installed == s.Release.Version {
		return nil, nil
	}
	return s.Release.Staging(binary, s.Sink), host.Swapping(binary)
}

func (s *setup) clearUnpacked() {
	for _, path := range s.backup.K3s.Paths {
		_ = os.RemoveAll(s.Root.At(path) + stagingSuffix) // If it stays, the next unpacking says so.
	}
}

func (s *setup) clearStaged() {
	binary, _ := host.FindK3s(s.Root, s.server.command)
	_ = disk.Remove(host.Staged(s.Root.At(binary)))
	s.clearUnpacked()
}
