package agent

import (
	"context"
	"errors"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// Run joins, tries again for as long as that fails, and then keeps the node joined
// and watches for notices until ctx ends. It returns at once if no setting names a cluster.
func Run(ctx context.Context, in settings.Input, sink progress.Sink) error {
	restoreGC := func() {}
	defer restoreGC()
	s := &service{restoreGC: restoreGC, sources: openSources(in), log: sink, supervised: systemd.NotifyReady(), stopWatch: func() {}, rejoin: make(chan string, 1)}
	s.early = s.supervised && in.Root == "" && systemd.Booted()
	if in.Root == "" {
		if err := host.RequireRoot("run"); err != nil {
			return err
		}
	}
	if err := s.refuseEarly(ctx); err != nil {
		return err
	}
	unlock, err := disk.Lock(s.sources.root.at(runLockFile))
	if errors.Is(err, disk.ErrLocked) {
		return &fault.Error{What: "another `wgjoin run` is at work on this machine", Fix: "see: wgjoin status; to run it by hand, first: systemctl stop wgjoin"}
	} else if err != nil {
		return err
	}
	defer unlock()
	defer s.network.close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchers, stop, err := listenForWatchers(ctx, s.sources.root.at(controlFile))
	if err != nil {
		return err
	}
	defer stop()
	return s.loop(ctx, watchers)
}

// refuseEarly lets a run by hand that has bad settings end before it has made even its lock.
func (s *service) refuseEarly(ctx context.Context) error {
	if s.supervised {
		return nil
	}
	j := &join{root: s.sources.root, sources: s.sources, sink: func(progress.Event) {}}
	err := j.prepare(ctx, func(*config) time.Duration { return briefIMDS })
	if err == nil && j.config.startK3s {
		err = requireSystemd(j.root)
	}
	if err != nil && fault.From(err).Kind == fault.Invalid && !j.idle {
		return err
	}
	return nil // The attempts report the rest.
}
