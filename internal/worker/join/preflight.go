package join

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/image"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// keptLimit is how long the only server that k3s knows gets to answer, before k3s is given another. It has room for
// WireGuard to repeat a handshake.
const keptLimit = 6 * time.Second

// preflight is the step that checks what k3s would only retry for ever.
type preflight struct {
	spec   spec.Spec
	tunnel tunnel
	hubs   *hubclient.Client
	// session is nil in a static join.
	session  *hubclient.Session
	retrying bool
}

// run returns the access and the identity as they turned out: the hub may renew the one, and the Node fix the other.
func (p preflight) run(ctx context.Context, access spec.Access, sink progress.Sink) (Findings, error) {
	access, path, err := p.tunnel.awaitHandshake(ctx, access, p.retrying, sink)
	if err != nil {
		return Findings{}, err
	}
	server, path, err := p.chooseServer(ctx, access, path)
	if err != nil {
		return Findings{}, err
	}

	found, err := p.askServer(ctx, access, server, path, sink)
	if err != nil {
		return Findings{}, err
	}
	found.PodNetwork, err = p.checkPodNetwork(ctx, found, sink)
	if err != nil {
		return Findings{}, err
	}

	found.Identity = p.spec.Identity
	if found.Cluster.Registered {
		found.Identity, err = found.Identity.Reconcile(found.Cluster.ProviderID)
		if err != nil {
			return Findings{}, err
		}
	}

	found.Cluster.Version = cmp.Or(found.Cluster.Version, found.Access.ServerVersion())
	if err := p.checkSkew(ctx, found.Cluster.Cluster, sink); err != nil {
		return Findings{}, err
	}
	done(sink, describePreflight(found))
	return found, nil
}

func describePreflight(found Findings) string {
	accepted := "token"
	if found.Cluster.Registered {
		accepted = "kubelet certificate"
	}
	summary := fmt.Sprintf("handshake with %s, %d-byte packets, CA, %s", found.Path.Endpoint, found.Path.MTU, accepted)
	if version := found.Cluster.Version.String(); version != "" {
		summary += ", server " + version
	}
	return summary
}

// servers returns the order in which to ask: k3s's own server first, and the servers of silent hubs last.
func (p preflight) servers(access spec.Access) []*url.URL {
	return p.hubs.RankServers(p.spec.Machine.Env.Servers(access))
}

// chooseServer returns the first server that can be reached, and the path to that server.
func (p preflight) chooseServer(ctx context.Context, access spec.Access, path network.Path) (
	*url.URL, network.Path, error) {
	link := p.spec.Link(access)
	server := network.FirstReachable(ctx, p.servers(access))
	if server == link.Server && !path.Handshake.IsZero() {
		return server, path, nil
	}
	path, err := network.FindPath(ctx, link, server)
	return server, path, err
}

// askServer probes the path beside the requests, since a path that drops large packets stalls the requests. Its
// findings have the pod network only if that could be had with no round trip more.
func (p preflight) askServer(ctx context.Context, access spec.Access, server *url.URL, path network.Path,
	sink progress.Sink) (Findings, error) {
	sink.Waiting(&fault.Error{
		Code: fault.NoServer,
		What: "no answer from k3s at " + server.Host,
		Fix:  "the handshake worked; allow that TCP port on the server's end of the tunnel",
	})

	group, ctx := errgroup.WithContext(ctx)
	earlyCtx, stopAskingEarly := context.WithCancel(ctx)
	defer stopAskingEarly()
	found := Findings{Path: path}
	answered := make(chan struct{})

	group.Go(func() error { return checkPath(ctx, path, answered, sink) })
	group.Go(func() error {
		defer close(answered)
		var err error
		found.Access, found.Cluster, err = p.checkServer(ctx, access, server, sink)
		if err == nil && found.Cluster.Server.String() != server.String() { // The first server is of no use.
			stopAskingEarly()
		}
		return err
	})
	if access.Confirmed { // With the hub's CA at hand, the request need not wait for the other checks.
		group.Go(func() error {
			withCA := k3sinstall.Cluster{CA: []byte(access.Lease.CA)}
			found.PodNetwork, _ = network.AskPodNetwork(earlyCtx, p.spec.Preflight(access, server), withCA)
			return nil // checkPodNetwork asks again after a failure.
		})
	}
	err := group.Wait()
	return found, err
}

// checkServer asks first, and the other servers if first gives no verdict. It returns the access that it has used.
func (p preflight) checkServer(ctx context.Context, access spec.Access, first *url.URL, sink progress.Sink) (
	spec.Access, network.Cluster, error) {
	cluster, err := p.askInTurn(ctx, access, first)
	// A joined node's token is long gone when it finds that its Node, or its cluster, is too.
	if p.session != nil && fault.Has(err, fault.TokenRejected, fault.UntrustedServer) {
		access, err = p.session.Ask(ctx, true, sink)
		if err != nil {
			return access, cluster, err
		}
		cluster, err = p.askInTurn(ctx, access, first)
	}
	if err != nil {
		return access, cluster, err
	}

	// The server that k3s has may only have been slower than another, and to leave it costs a restart.
	if kept := p.spec.Machine.Env.Abandons(access, cluster.Server); kept != nil && p.passes(ctx, access, kept) {
		cluster.Server = kept
	}
	return access, cluster, nil
}

func (p preflight) askInTurn(ctx context.Context, access spec.Access, first *url.URL) (network.Cluster, error) {
	servers := spec.Preferring(p.servers(access), first.String())
	return network.Preflight(ctx, p.spec.Preflight(access, first), servers)
}

func (p preflight) passes(ctx context.Context, access spec.Access, server *url.URL) bool {
	ctx, cancel := context.WithTimeout(ctx, keptLimit)
	defer cancel()

	_, err := p.spec.Preflight(access, server).Run(ctx)
	return err == nil
}

// checkPath passes a server that answers no echo: the TLS handshake has full-size packets too.
func checkPath(ctx context.Context, path network.Path, answered <-chan struct{}, sink progress.Sink) error {
	largest, err := pathprobe.Largest(ctx, path.Server, path.MTU, answered)
	if err != nil && ctx.Err() == nil {
		sink.Warn("cannot probe the path's MTU: %v", err)
	}
	if largest == 0 || largest == path.MTU {
		return nil
	}
	return network.TooNarrow(path.Status, largest)
}

// checkPodNetwork returns the cluster's pod network, and fails if this machine cannot be part of it. It only warns a
// node that has joined: keeping that node out at a reboot would make things worse.
func (p preflight) checkPodNetwork(ctx context.Context, found Findings, sink progress.Sink) (kube.PodNetwork, error) {
	told := found.PodNetwork
	if len(told.Pods) == 0 {
		var err error
		checks := p.spec.Preflight(found.Access, found.Cluster.Server)
		told, err = network.AskPodNetwork(ctx, checks, found.Cluster.Cluster)
		if err != nil {
			sink.Warn("the server does not tell its pod network, so that is not checked: %v", err)
			return found.Access.Network, nil
		}
	}

	err := CheckPodNetwork(p.spec, found.Access, found.Path.MTU, told)
	if err != nil && found.Cluster.Registered {
		sink.Warn("%v", err)
		return told, nil
	}
	return told, err
}

// CheckPodNetwork fails if the cluster's pods could not talk over a link of this MTU, or their ranges are in use here.
func CheckPodNetwork(s spec.Spec, access spec.Access, mtu int, cluster kube.PodNetwork) error {
	if err := s.CheckNetwork(access.Link, mtu, cluster); err != nil {
		return err
	}
	return checkRanges(s, cluster)
}

// checkSkew only warns a node that has joined, for the same reason as checkPodNetwork, and one that runs k3s itself.
func (p preflight) checkSkew(ctx context.Context, cluster k3sinstall.Cluster, sink progress.Sink) error {
	if !p.spec.Machine.HasBinary || cluster.Version.String() == "" {
		return nil
	}
	err := checkInstalledVersion(ctx, p.spec.Root, p.spec.Machine.Binary, cluster.Version)
	if err != nil && (cluster.Registered || !p.spec.StartK3s) {
		sink.Warn("%v", err)
		return nil
	}
	return err
}

func checkInstalledVersion(ctx context.Context, root host.Root, binary string, server k3sinstall.Version) error {
	installed, err := image.K3sVersion(ctx, root, root.At(binary))
	if err != nil {
		return err
	}
	return installed.CheckSkew(server)
}
