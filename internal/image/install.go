// Package image makes a machine, or a tree, into a worker image, and checks that it is fit to be one.
package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

const (
	recordFile    = "/etc/wgjoin/image.json"
	recordVersion = 1
)

// Options say what goes into the image.
type Options struct {
	Root    host.Root
	Release host.Release
	Airgap  bool
	// Cloud, if set, is saved as that setting.
	Cloud settings.CloudChoice
	// Own is this wgjoin's version.
	Own string
}

// Install starts nothing and asks no IMDS: the machine that builds an image is an instance too.
func Install(ctx context.Context, o Options, sink progress.Sink) (report.Image, error) {
	if err := host.RequireRoot("install"); err != nil && o.Root == "" {
		return report.Image{}, err
	}
	if o.Root.Has(host.NodeState) || host.StartsServer(o.Root) || o.Root.Has(k3s.DefaultDataDir+"/server/tls") {
		return report.Image{}, fault.Usage("this machine has joined a cluster, or is a k3s server",
			"build the image on a fresh one")
	}
	config, configErr := configChanges(o.Root.At(host.WorkerConfig), o.Cloud)
	command, err := systemd.K3sAgent.Command(string(o.Root))
	err = cmp.Or(configErr, err, host.Rivals(o.Root, systemd.K3sAgent, k3s.RoleAgent).Err())
	if err != nil {
		return report.Image{}, err
	}
	flags, _ := k3sFlags(o.Root, command) // `image check` reports what cannot be read.
	release, ahead := o.Release, preload{o.Root, dataDir(command, flags)}
	if release.Version == (k3sinstall.Version{}) && release.Channel == "" {
		const missing = "is missing; give the server's (k3s --version), since a worker's k3s must not be newer"
		return report.Image{}, fault.Problems{{Field: string(settings.K3sVersion), Message: missing}}
	}
	version, err := release.Choose(ctx)
	if err != nil {
		return report.Image{}, err
	}

	old := readRecord(o.Root) // Without it, everything is fetched anew.
	made := report.Image{WGJoinVersion: o.Own, K3sVersion: version.String(), Airgap: o.Airgap || old.Airgap}
	same, binary := old.K3sVersion == made.K3sVersion, o.Root.At(host.K3sPath)
	var fetch []plan.Change
	release.Watch(version, sink)
	changed := !same || old.Stamp != stampOf(binary)
	if changed {
		fetch = plan.Do("put k3s "+made.K3sVersion+" at "+binary, func(ctx context.Context) error {
			return installK3s(ctx, release, version, binary)
		})
	}
	if made.Airgap && (!same || !old.Airgap) {
		dir := ahead.imagesDir()
		fetch = append(fetch, plan.Do("put its airgap images in "+dir, func(ctx context.Context) error {
			return release.InstallImages(ctx, version, dir)
		})...)
	}
	changes := slices.Concat(fetch, host.PlaceBinary(o.Root, sink), config, unitChanges(o.Root, command.Foreign))
	if err := plan.Apply(ctx, changes, sink); err != nil {
		return report.Image{}, err
	}
	if err := ahead.complete(ctx, release, version, changed, made.Airgap, sink); err != nil {
		return report.Image{}, err
	}
	data, err := json.MarshalIndent(record{Version: recordVersion, Image: made, Stamp: stampOf(binary)}, "", "  ")
	if err != nil {
		return report.Image{}, err
	}
	return made, plan.Apply(ctx, plan.Write(o.Root.At(recordFile), append(data, '\n'), 0o644), sink)
}

// installK3s also catches a folder that holds another release than was named, which its own checksums would not.
func installK3s(ctx context.Context, release host.Release, version k3sinstall.Version, path string) error {
	if err := release.Install(ctx, version, path); err != nil || release.Dir == "" {
		return err
	}
	if actual, _ := k3sinstall.InstalledVersion(ctx, path); actual != version && actual != (k3sinstall.Version{}) {
		wrong := fault.New(release.Dir+" holds k3s "+actual.String(),
			"give that as k3s-version, or the other release's files")
		return errors.Join(wrong, disk.Remove(path))
	}
	return nil
}

func configChanges(path string, cloud settings.CloudChoice) ([]plan.Change, error) {
	if cloud == "" {
		return nil, nil
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	layer := settings.Layer{}
	layer.Set(settings.Cloud, "", string(cloud))
	data, err := settings.OfWorker().Update(old, layer)
	return plan.Write(path, data, 0o600), err
}

// unitChanges writes the very files that a join would, so that a first boot needs no reload. It
// enables by making the link itself, which works in a chroot, where there is no systemd to ask.
func unitChanges(root host.Root, foreignK3s bool) (changes []plan.Change) {
	service := systemd.ServiceFile()
	files := []systemd.File{service, systemd.K3sDropIn(host.K3sPath)}
	if !foreignK3s {
		files = append(files, systemd.K3sAgentFile())
	}
	changes = (&host.Systemd{Root: root}).Write(files...)
	wants := root.At(filepath.Dir(service.Path) + "/multi-user.target.wants")
	changes = append(changes, plan.Remove(filepath.Join(wants, string(systemd.K3sAgent)))...)
	if !systemd.Service.Enabled(string(root)) {
		changes = append(changes, plan.Do("enable wgjoin.service", func(context.Context) error {
			link := filepath.Join(wants, string(systemd.Service))
			return errors.Join(os.MkdirAll(wants, 0o755), os.Symlink(service.Path, link))
		})...)
	}
	return changes
}

// record says what Install put in the image.
type record struct {
	Version int `json:"version"`
	report.Image
	// Stamp tells whether k3s has been replaced since.
	Stamp string `json:"k3s-stamp"`
}

// readRecord gives the zero record for one that is missing or damaged.
func readRecord(root host.Root) record {
	r, _, _ := disk.ReadVersioned[record](root.At(recordFile), recordVersion, "")
	return r
}

// stampOf counts whole seconds, which is all that some ways of making a disk keep.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.Size(), " bytes at ", info.ModTime().Unix())
}

// K3sVersion returns the version of the k3s at path. It runs the binary only if Install did not put it there.
func K3sVersion(ctx context.Context, root host.Root, path string) (k3sinstall.Version, error) {
	if r := readRecord(root); r.Stamp == stampOf(path) {
		if version, err := k3sinstall.ParseVersion(r.K3sVersion); err == nil {
			return version, nil
		}
	}
	return k3sinstall.InstalledVersion(ctx, path)
}
