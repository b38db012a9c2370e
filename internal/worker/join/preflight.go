package join

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/internal/image"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// keptLimit is how long the only server that k3s knows gets to answer, before k3s is given another. It has room for
// WireGuard to repeat a handshake.
const keptLimit = 6 * time.Second

// preflight checks what k3s would only retry for ever. The Spec in its result has the
// lease and the provider ID as they turned out: the hub may renew one, and the Node fix the other.
func preflight(ctx context.Context, s spec.Spec, retrying bool, hub *hubSession, net *network.Network,
	sink progress.Sink) (r Result, err error) {
	r.Spec = s
	r.Spec.Access, r.Path, err = awaitHandshake(ctx, s, retrying, hub, net, sink)
	if err != nil {
		return r, err
	}
	several := r.Spec.Access.Hubs() != nil
	if several {
		r.Spec = r.Spec.At(network.Reach(ctx, r.Spec.Access.Servers()))
		r.Path, err = network.FindPath(ctx, r.Spec)
		if err != nil {
			return r, err
		}
	}
	sink.Waiting(&fault.Error{Code: fault.NoServer, What: "no answer from k3s at " + r.Spec.Access.Server.Host,
		Fix: "the handshake worked; allow that TCP port on the server's end of the tunnel"})
	// The probe runs beside the requests, since a path that drops large packets stalls those.
	group, groupCtx := errgroup.WithContext(ctx)
	answered := make(chan struct{})
	early, told := r.Spec, kube.PodNetwork{}
	group.Go(func() error { return checkPath(groupCtx, r.Path, answered, sink) })
	group.Go(func() (err error) {
		defer close(answered)
		r.Spec.Access, r.Cluster, err = checkServer(groupCtx, r.Spec, hub, sink)
		return err
	})
	// With the hub's CA at hand, asking costs no round trip more. Of several servers, this one may be of no use.
	if early.Access.Confirmed && !several {
		group.Go(func() error {
			told, _ = askNetwork(groupCtx, early, k3sinstall.Cluster{CA: []byte(early.Access.Lease.CA)})
			return nil // It is asked again below.
		})
	}
	if err := group.Wait(); err != nil {
		return r, err
	}
	r.Spec.Access.Network, err = checkNetwork(ctx, r, told, sink)
	if err != nil {
		return r, err
	}

	summary := fmt.Sprintf("handshake with %s, %d-byte packets, CA, ", r.Path.Endpoint, r.Path.MTU)
	if !r.Cluster.Registered {
		summary += "token"
	} else if r.Spec.Identity, err = s.Identity.Meet(r.Cluster.ProviderID); err != nil {
		return r, err
	} else {
		summary += "kubelet certificate"
	}
	rememberEndpoint(r.Spec, r.Path, sink)
	r.Cluster.Version = cmp.Or(r.Cluster.Version, r.Spec.Access.ServerVersion())
	if r.Cluster.Version.String() != "" {
		summary, err = summary+", server "+r.Cluster.Version.String(), checkSkew(ctx, s, r.Cluster, sink)
	}
	return r, done(sink, summary, err)
}

// checkServer returns the access with the server that has answered.
func checkServer(ctx context.Context, s spec.Spec, hub *hubSession, sink progress.Sink) (
	_ spec.Access, cluster k3sinstall.Cluster, err error) {
	s.Access.Server, cluster, err = network.Meet(ctx, s)
	// A joined node's token is long gone when it finds that its Node, or its cluster, is too.
	if s.Enrols() && fault.Has(err, fault.TokenRejected, fault.UntrustedServer) {
		s.Access, err = hub.ask(ctx, s, protocol.Request{WantsToken: true}, sink)
		if err == nil {
			s.Access.Server, cluster, err = network.Meet(ctx, s)
		}
	}
	if kept := s.Abandons(); err == nil && kept != nil { // It may only have been slower than another.
		ctx, cancel := context.WithTimeout(ctx, keptLimit)
		defer cancel()
		if _, keptErr := s.At(kept).Preflight().Run(ctx); keptErr == nil {
			s.Access.Server = kept
		}
	}
	return s.Access, cluster, err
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
	return path.TooNarrow(largest)
}

// checkSkew only warns a node that has joined: keeping it out at a reboot would make things worse.
func checkSkew(ctx context.Context, s spec.Spec, cluster k3sinstall.Cluster, sink progress.Sink) error {
	if !s.Machine.HasBinary {
		return nil
	}
	installed, err := image.K3sVersion(ctx, s.Root, s.Root.At(s.Machine.Binary))
	err = cmp.Or(err, installed.CheckSkew(cluster.Version))
	if err != nil && (cluster.Registered || !s.StartK3s) {
		sink.Warn("%v", err)
		return nil
	}
	return err
}
