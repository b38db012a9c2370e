package host

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/systemd"
)

// SearchPath is where systemd looks for a unit's program, in order.
func SearchPath() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"}
}

// PlaceBinary makes sure that systemd finds this wgjoin at the next boot too, wherever it was called from.
func PlaceBinary(root Root, sink progress.Sink) []plan.Change {
	const self, local = "/proc/self/exe", "/usr/local/bin"
	for _, dir := range SearchPath() {
		if found := root.At(dir + "/wgjoin"); disk.Exists(found) {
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
	path := root.At(local + "/wgjoin")
	return plan.Do("copy this wgjoin to "+path, func(context.Context) error { return disk.Copy(self, path, 0o755) })
}

func sameContent(a, b string) bool {
	dataA, errA := os.ReadFile(a)
	dataB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}

// FindK3s returns where k3s is, looking first at what its unit runs, or where it will be if it is not found.
func FindK3s(root Root, unit systemd.Command) (path string, found bool) {
	candidates := []string{K3sPath, "/usr/bin/k3s", "/opt/bin/k3s"}
	if len(unit.Words) > 0 {
		candidates = append([]string{unit.Words[0]}, candidates...)
	}
	for _, path := range candidates {
		info, err := os.Stat(root.At(path))
		if err == nil && info.Mode().IsRegular() && k3s.CheckText(path, true) == nil {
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

// ReadRelease parses the settings that choose the k3s to download.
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
	sink.Waiting(fmt.Errorf("no answer from %s, where k3s is downloaded; set k3s-mirror, or put k3s at %s",
		r.Mirror.Host, K3sPath))
	return r.Install(ctx, version, K3sPath)
}
