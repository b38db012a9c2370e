package agent

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host/pathprobe"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

func (j *join) preflight() k3sinstall.Preflight {
	p := k3sinstall.Preflight{Server: j.access.server, Token: j.access.token, NodeName: j.identity.name}
	if j.machine.certName == j.identity.name {
		p.Certificate = j.machine.certificate
	}
	if e := j.enrolled; e.answered { // What was saved earlier may be out of date.
		p.CA = []byte(e.Lease.CA)
		p.Version, _ = k3sinstall.ParseVersion(e.Lease.K3sVersion) // The hub may not know it.
	}
	return p
}

func (j *join) preflightStep(ctx context.Context) (string, error) {
	if err := j.awaitHandshake(ctx); err != nil {
		return "", err
	}

	j.sink.Waiting(&fault.Error{
		What: "no answer from k3s at " + j.access.server.Host,
		Fix:  "the handshake worked; allow that TCP port on the server's end of the tunnel",
	})
	// The probe runs beside the requests, since a path that drops large packets stalls those.
	group, groupCtx := errgroup.WithContext(ctx)
	proven := make(chan struct{})
	group.Go(func() error { return j.checkPath(groupCtx, proven) })
	group.Go(func() (err error) {
		defer close(proven)
		j.cluster, err = j.preflight().Run(groupCtx)
		if err != nil && j.config.enrols() && slices.Contains([]fault.Code{fault.TokenRejected, fault.UntrustedServer}, fault.From(err).Code) {
			// A joined node's token is long gone when it finds that its Node, or its cluster, is too.
			if err = j.askHub(groupCtx, true); err == nil {
				j.cluster, err = j.preflight().Run(groupCtx)
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return "", err
	}

	j.cluster.Version = j.serverVersion()
	proof := "token"
	if j.cluster.Registered {
		proof = "kubelet certificate"
		if err := j.identity.meet(j.cluster.ProviderID); err != nil {
			return "", err
		}
	}
	if j.cluster.Forgotten && !j.config.startK3s {
		j.sink.Warn("the Node is gone; stop k3s, run k3s-killall.sh, and start it again from %s", j.root.at(envFile))
	}
	summary := fmt.Sprintf("handshake with %s, %d-byte packets, CA, %s", j.link.Endpoint, j.link.MTU, proof)
	if j.cluster.Version != (k3sinstall.Version{}) {
		summary += ", server " + j.cluster.Version.String()
	}
	return summary, j.checkSkew()
}

// serverVersion is zero if neither the server nor the hub has told it.
func (j *join) serverVersion() k3sinstall.Version {
	version := j.cluster.Version
	if version == (k3sinstall.Version{}) && j.enrolled.Lease != nil {
		version, _ = k3sinstall.ParseVersion(j.enrolled.Lease.K3sVersion)
	}
	return version
}

// checkPath passes a server that answers no echo: the TLS handshake has full-size packets too.
func (j *join) checkPath(ctx context.Context, proven <-chan struct{}) error {
	largest, err := pathprobe.Largest(ctx, j.serverIP, j.link.MTU, proven)
	if err != nil && ctx.Err() == nil {
		j.sink.Warn("cannot probe the path's MTU: %v", err)
	}
	if largest == 0 || largest == j.link.MTU {
		return nil
	}
	return narrowPath(j.link, largest)
}

func narrowPath(link wireguard.Status, largest int) error {
	failure := &fault.Error{
		Kind: fault.Final,
		What: fmt.Sprintf("the path to %s drops full-size packets: the tunnel's MTU of %d is too large", link.Endpoint, link.MTU),
		Why:  fmt.Sprintf("the largest that came back had %d bytes; pods would hang on large replies", largest),
		Fix:  fmt.Sprintf("set wg-mtu: %d here, and the same MTU on the server's end", largest),
	}
	if link.Foreign {
		failure.Fix = fmt.Sprintf("set MTU = %d in the wg-quick file at both ends, and restart the links", largest)
	}
	return failure
}

// checkSkew only warns a node that has joined: keeping it out at a reboot would make things worse.
func (j *join) checkSkew() error {
	if !j.machine.hasBinary || j.cluster.Version == (k3sinstall.Version{}) {
		return nil
	}
	installed, err := j.installed()
	if err == nil {
		err = installed.CheckSkew(j.cluster.Version)
	}
	if err != nil && (j.cluster.Registered || !j.config.startK3s) {
		j.sink.Warn("%v", err)
		return nil
	}
	return err
}
