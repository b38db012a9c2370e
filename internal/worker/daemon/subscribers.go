package daemon

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/control"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/relay"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// subscribers connects the hub client's updates to the direct paths, the relay and the loop. That begins once a tunnel
// is up, and goes on through later attempts, which fail while the hubs are away.
type subscribers struct {
	hubs   *hubclient.Client
	relays *relay.Keeper
	rejoin func(why string)
	log    progress.Sink

	// paths is nil until a worker has joined through a hub.
	paths atomic.Pointer[direct.Paths]

	// The rest belongs to the attempt that runs. config is nil until the first tunnel, and zero for a static one.
	config  *direct.Config
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// tunnelUp starts over only if the worker's place on the tunnel has changed.
func (s *subscribers) tunnelUp(cfg spec.Settings, access spec.Access) {
	config := directConfig(cfg, access)
	if reflect.DeepEqual(s.config, &config) {
		return
	}
	s.stop()
	s.config = &config

	if access.Lease == nil {
		s.running.Go(s.removeDirectPaths)
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	paths := direct.New(config, sources.Provider(cfg), s.log)
	s.paths.Store(paths)
	to := hubclient.Subscribers{
		Outdated:   s.rejoin,
		Workers:    paths.Apply,
		Offer:      paths.Offer,
		RelayMoved: s.relays.Moved,
		Redial:     s.relays.Redial,
	}
	s.running.Go(func() { paths.Run(ctx) })
	s.running.Go(func() { s.hubs.Follow(ctx, to, s.log) })
}

func directConfig(cfg spec.Settings, access spec.Access) direct.Config {
	if access.Lease == nil {
		return direct.Config{}
	}
	return direct.Config{
		Interface: cfg.Interface,
		Address:   access.Link.Address(),
		PublicKey: access.Link.PublicKey(),
		MTU:       access.Link.MTU,
		On:        cfg.DirectPaths,
		Cluster:   slices.Concat(access.Link.Ranges(), access.Network.Pods, access.Network.Services),
	}
}

// removeDirectPaths clears what a static worker may have left from when it was enrolled.
func (s *subscribers) removeDirectPaths() {
	if err := direct.RemoveTable(s.log); err != nil {
		s.log.Warn("%v", err)
	}
}

func (s *subscribers) stop() {
	if s.cancel != nil {
		s.cancel()
	}
	s.running.Wait()
	if paths := s.paths.Swap(nil); paths != nil {
		paths.Close()
	}
}

func (s *subscribers) currentPaths() control.Paths {
	if paths := s.paths.Load(); paths != nil {
		return paths
	}
	return nil
}
