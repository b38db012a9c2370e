package network

import (
	"context"
	"net"
	"reflect"
	"slices"
	"sync"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host/netdump"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/direct"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

// paths runs package direct. It goes on through the attempts to join, which fail while the hub is away.
type paths struct {
	log  progress.Sink
	hubs direct.Hubs
	// config is nil until the first Spec, and zero for a static one.
	config  *direct.Config
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (p *paths) follow(s spec.Spec) {
	var config direct.Config
	link := s.Access.Link
	if s.Access.Lease != nil {
		config = direct.Config{
			Root: s.Root, Interface: s.Interface, Address: link.Address(), MTU: link.MTU, On: s.DirectPaths,
			PublicKey: link.PublicKey(),
			Cluster:   slices.Concat(link.Ranges(), s.Access.Lease.PodRanges, s.Access.Lease.ServiceRanges),
		}
	}
	if reflect.DeepEqual(p.config, &config) {
		return
	}
	p.stop()
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	p.config = &config
	provider := cloud.None()
	if s.Instance.ID != "" {
		provider = sources.Provider(s.Settings)
	}
	p.running.Go(func() {
		if config.Interface != "" {
			direct.Run(ctx, config, provider, p.log, &p.hubs)
		} else if err := direct.RemoveTable(p.log); err != nil {
			p.log.Warn("%v", err)
		}
	})
}

func (p *paths) stop() {
	if p.cancel != nil {
		p.cancel()
	}
	p.running.Wait()
}

// portIsTaken reports whether another program has the UDP port that the Spec would like.
func portIsTaken(s spec.Spec) bool {
	port := s.Port()
	if port == 0 {
		return false
	}
	conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: port})
	if err == nil {
		return conn.Close() != nil
	}
	device, _ := netdump.Device(s.Interface)
	return device.ListenPort != port
}
