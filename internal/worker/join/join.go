// Package join makes a machine a Node. Each step looks at what is there, and changes only the difference.
package join

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// Attempt is one pass through the steps.
type Attempt struct {
	Sources sources.Sources
	Network *network.Network
	// Retrying says that the attempt before this one failed, or its join has stopped working.
	Retrying bool
	// Early says that the boot may not have got past cloud-init yet.
	Early bool
	// Identified is called once the keys on the disk are known to be this machine's own.
	Identified func(spec.Settings)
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
	units, hub := &host.Systemd{Root: a.Sources.Root}, &hubSession{first: a.Network.PolledHub()}
	defer units.Close()
	defer hub.close()
	log := &journal{root: a.Sources.Root, hub: hub, sink: sink, began: time.Now()}
	r, err := a.steps(ctx, units, hub, log)
	if err == nil || ctx.Err() == nil && !sources.Idle(err) {
		log.finish(r.Spec, err)
	}
	ReportUnsound(ctx, a.Sources.Root, err)
	return r, err
}

func (a Attempt) steps(ctx context.Context, units *host.Systemd, hub *hubSession, log *journal) (r Result, err error) {
	step := log.begin
	r.Spec, err = configure(ctx, a.Sources, a.Early, units, step(progress.Config))
	if err != nil {
		return r, err
	}
	log.instance = r.Spec.Instance
	err = identify(ctx, r.Spec, units, step(progress.Identity))
	if err != nil {
		return r, err
	}
	a.Identified(r.Spec.Settings)
	if r.Spec.Enrols() {
		r.Spec.Access, err = enrol(ctx, r.Spec, a.Retrying, hub, step(progress.Credentials))
		if err != nil {
			return r, err
		}
	}
	err = bringUp(ctx, r.Spec, a.Network, step(progress.Tunnel))
	if err != nil {
		return r, err
	}
	r, err = preflight(ctx, r.Spec, a.Retrying, hub, a.Network, step(progress.Preflight))
	if err != nil {
		return r, err
	}
	err = startK3s(ctx, r, a.Retrying, a.Network, units, step(progress.K3s))
	if err != nil || !r.Spec.StartK3s {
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
