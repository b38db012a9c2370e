package host

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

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
