// Package join makes a machine a Node. Each step looks at what is there, and changes only the difference.
package join

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
	"github.com/wgjoin/wgjoin/wireguard"
)

// Attempt is one pass through the steps.
type Attempt struct {
	Sources sources.Sources
	Network *network.Network
	// Retrying says that the attempt before this one failed, or its join has stopped working.
	Retrying bool
	// Early says that the boot may not have got past cloud-init yet.
	Early bool
}

// Result is how far an attempt got.
type Result struct {
	Spec spec.Spec
	// These are what the preflight found.
	Path    network.Path
	Cluster k3sinstall.Cluster
}

// Run takes every step, and ends with a verdict unless there is nothing to join or ctx ends.
func (a Attempt) Run(ctx context.Context, sink progress.Sink) (Result, error) {
	units, hub := &host.Systemd{Root: a.Sources.Root}, &hubSession{}
	defer units.Close()
	defer hub.close()
	log := &journal{root: a.Sources.Root, hub: hub, sink: sink, began: time.Now()}
	r, err := a.steps(ctx, units, hub, log.begin)
	if err == nil || ctx.Err() == nil && !sources.Idle(err) {
		log.finish(r.Spec, err)
	}
	return r, err
}

func (a Attempt) steps(ctx context.Context, units *host.Systemd, hub *hubSession,
	step func(progress.Step) progress.Sink) (r Result, err error) {
	if r.Spec, err = configure(ctx, a.Sources, a.Early, units, step(progress.Config)); err != nil {
		return r, err
	}
	if err = identify(ctx, r.Spec, units, step(progress.Identity)); err != nil {
		return r, err
	}
	if r.Spec.Enrols() {
		if r.Spec.Access, err = enrol(ctx, r.Spec, a.Retrying, hub, step(progress.Credentials)); err != nil {
			return r, err
		}
	}
	if err = bringUp(ctx, r.Spec, a.Network, step(progress.Tunnel)); err != nil {
		return r, err
	}
	if r, err = preflight(ctx, r.Spec, a.Retrying, hub, a.Network, step(progress.Preflight)); err != nil {
		return r, err
	}
	if err = startK3s(ctx, r, a.Network, units, step(progress.K3s)); err != nil || !r.Spec.StartK3s {
		return r, err
	}
	r.Spec.Identity, err = verify(ctx, r.Spec, r.Cluster, units, step(progress.Verify))
	return r, err
}

// done ends a step with a summary, unless it has failed.
func done(sink progress.Sink, summary string, err error) error {
	if err == nil {
		sink(progress.Event{Kind: progress.StepDone, Text: summary})
	}
	return err
}

// Prepare makes every check of an attempt that needs no change to the machine.
func Prepare(ctx context.Context, from sources.Sources, limit time.Duration, sink progress.Sink) (spec.Spec, error) {
	s, err := from.Load(ctx, limit, sink)
	if err != nil {
		return s, err
	}
	// The service can mark a TUN device as its own only after it has made it, so a refusal gets a second look.
	if err = checkLink(s); err != nil && state.Running(s.Root) && retry.Sleep(ctx, time.Second) {
		err = checkLink(s)
	}
	return s, err
}

func checkLink(s spec.Spec) error {
	if s.Access.Link == nil {
		return checkEnrolment(s)
	} else if err := network.Check(s); fault.Lasts(err) {
		return err
	}
	return nil
}

// Plan returns what an attempt would change, as far as that is known without asking the hub or the server.
func Plan(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) ([]string, error) {
	r, lines := Result{Spec: s}, plan.Lines(setAside(s, units))
	if s.Access.Link == nil {
		lines = append(lines, "make keys, and enrol with the hub at "+s.Hub, "bring "+s.Interface+" up as the hub says")
	} else {
		changes, err := network.Plan(ctx, s)
		if lines = append(lines, changes...); err != nil {
			sink.Warn("%v", err)
		}
		if r.Path.Status, _ = wireguard.Inspect(s.Interface, netip.Addr{}); !r.Path.Foreign { // Plan told any error.
			r.Path.MTU = s.Access.Link.MTU
		}
	}
	ports, _, portErr := network.PortChanges(s, sink)
	changes, err := k3sChanges(ctx, r, units, sink)
	return append(lines, plan.Lines(append(ports, changes...))...), cmp.Or(portErr, err)
}
