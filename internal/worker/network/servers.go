package network

import (
	"context"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// reachLimit gives each of three servers a turn, and the last one time for a lost packet.
const reachLimit = 3 * time.Second

// FirstReachable returns the first server that takes a connection, or else one that refuses it, or else the first.
func FirstReachable(ctx context.Context, servers []*url.URL) *url.URL {
	if len(servers) == 1 { // No answer could change the result, and a first boot has no round trip to spare.
		return servers[0]
	}
	ctx, cancel := context.WithTimeout(ctx, reachLimit)
	defer cancel()

	var refusing atomic.Pointer[url.URL]
	try := func(ctx context.Context, server *url.URL) (*url.URL, error) {
		result := pathprobe.TCP(ctx, server.Host)
		if result.Refused() {
			refusing.CompareAndSwap(nil, server)
		}
		return server, result.Err
	}
	if server, err := retry.Race(ctx, servers, try, nil); err == nil {
		return server
	}
	if server := refusing.Load(); server != nil {
		return server
	}
	return servers[0]
}

// Cluster is what a server has told in the preflight.
type Cluster struct {
	k3sinstall.Cluster
	// Server has given the verdict. If no server has, it is the first that was asked.
	Server *url.URL
}

// Preflight runs the checks at one server after another, until one gives a verdict. A server whose hub is cut off from
// the others gives none: it takes connections, and cannot read a Node.
func Preflight(ctx context.Context, checks k3sinstall.Preflight, servers []*url.URL) (Cluster, error) {
	type verdict struct {
		cluster Cluster
		err     error
	}
	try := func(ctx context.Context, server *url.URL) (verdict, error) {
		atServer := checks
		atServer.Server = server
		cluster, err := atServer.Run(ctx)
		if fault.Has(err, fault.NoServer) {
			return verdict{}, err
		}
		return verdict{cluster: Cluster{Cluster: cluster, Server: server}, err: err}, nil
	}

	found, err := retry.Race(ctx, servers, try, nil)
	if err != nil {
		return Cluster{Server: servers[0]}, err
	}
	return found.cluster, found.err
}

// AskPodNetwork returns the pod network that a server tells its agents.
func AskPodNetwork(ctx context.Context, checks k3sinstall.Preflight, cluster k3sinstall.Cluster) (
	kube.PodNetwork, error) {
	body, err := checks.AgentConfig(ctx, cluster)
	if err != nil {
		return kube.PodNetwork{}, err
	}
	return kube.ParsePodNetwork(body)
}
