package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	pauseName   = "wgjoin-pause.tar"
	unpackLimit = 2 * time.Minute
)

// preload is what spares each boot of an image some work. An image can join without it, so its failures are warnings.
type preload struct {
	root    host.Root
	dataDir string
}

func (p preload) imagesDir() string { return p.root.At(p.dataDir + "/agent/images") }
func (p preload) pauseFile() string { return filepath.Join(p.imagesDir(), pauseName) }

// unpacked goes by a link that k3s makes last. That is absolute, so under a root it cannot be followed.
func (p preload) unpacked() bool { return p.root.Has(p.dataDir + "/data/current") }

// hasImages takes any archive for one with the pause image: the operator may have put it there.
func (p preload) hasImages() bool {
	entries, _ := os.ReadDir(p.imagesDir()) // No folder, no files.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), ".") && !strings.HasSuffix(e.Name(), ".txt")
	})
}

// warnings name what a boot would have to do.
func (p preload) warnings() (warnings []string) {
	if !p.unpacked() {
		warnings = append(warnings, "k3s is not unpacked, so each instance does that as it boots; "+
			"as root in the image, run: k3s kubectl version --client")
	}
	if !p.hasImages() {
		warnings = append(warnings, "the pause image is missing, so each instance pulls it from Docker Hub; "+
			"run `wgjoin install` with a release that has its airgap archive")
	}
	return warnings
}

// attempt makes a change, and warns if that fails.
func attempt(ctx context.Context, what string, work func(context.Context) error, sink progress.Sink) {
	if err := plan.Apply(ctx, plan.Do(what, work), sink); err != nil {
		sink.Warn("cannot %v", err)
	}
}

// unpack runs the one command of k3s's that unpacks its programs and makes no identity. It runs inside the root,
// because the links that k3s makes are absolute.
func (p preload) unpack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, unpackLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, host.K3sPath, "kubectl", "version", "--client")
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "K3S_DATA_DIR=" + p.dataDir}
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: string(p.root)}
	output, err := cmd.CombinedOutput()
	if !p.unpacked() {
		return fmt.Errorf("k3s kubectl version --client: %s", strings.TrimSpace(fmt.Sprintf("%v %.200s", err, output)))
	}
	return nil
}

func (p preload) addPause(ctx context.Context, release host.Release, version k3sinstall.Version) error {
	// A small /tmp, or one in memory, may not hold the archive. The name is fixed, so a killed run leaves no pile.
	dir := p.root.At(p.dataDir + "/.wgjoin-download")
	defer os.RemoveAll(dir)
	if err := release.InstallImages(ctx, version, dir); err != nil {
		return err
	}
	return cutPause(filepath.Join(dir, k3s.AirgapArchive), p.pauseFile())
}

// complete takes whether the k3s binary is another than before.
func (p preload) complete(ctx context.Context, release host.Release, version k3sinstall.Version, changed, airgap bool,
	sink progress.Sink) error {
	if changed || airgap { // It may be another release's, and the airgap archive has its own.
		if err := plan.Apply(ctx, plan.Remove(p.pauseFile()), sink); err != nil {
			return err
		}
	}
	if changed || !p.unpacked() {
		attempt(ctx, "unpack k3s", p.unpack, sink)
	}
	if !airgap && !disk.Exists(p.pauseFile()) {
		attempt(ctx, "put the pause image at "+p.pauseFile(),
			func(ctx context.Context) error { return p.addPause(ctx, release, version) }, sink)
	}
	return ctx.Err()
}
