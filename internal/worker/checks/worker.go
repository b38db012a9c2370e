package checks

import (
	"context"
	"net/netip"
	"net/url"
	"sync"

	"github.com/wgjoin/wgjoin/internal/doctor"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/internal/worker/hubclient"
	"github.com/wgjoin/wgjoin/internal/worker/network"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// worker is what all checks examine. But for root and load, its fields are set once load has returned.
type worker struct {
	root host.Root
	// load makes the Spec at its first call.
	load func() error

	spec   spec.Spec
	access spec.Access
	// hubs says which hubs answer on the tunnel. It is empty unless the worker has a choice of hub.
	hubs []report.KnownHub
	// servers are the access's, with the servers of the hubs that answer first.
	servers []*url.URL
}

func newWorker(ctx context.Context, from sources.Sources) *worker {
	w := &worker{root: from.Root}
	w.load = sync.OnceValue(func() error {
		var err error
		w.spec, err = loadAsRun(ctx, from)
		if err != nil {
			return err
		}
		w.access = w.spec.KnownAccess
		w.hubs = hubclient.Survey(ctx, w.spec.Interface, w.access.Lease.AllHubs())
		w.servers = answeringFirst(w.spec.Machine.Env.Servers(w.access), w.hubs)
		return nil
	})
	return w
}

// loadAsRun falls back on the node's state for a `run` that got its settings from flags.
func loadAsRun(ctx context.Context, from sources.Sources) (spec.Spec, error) {
	// Load reports either file if it is damaged.
	node, _ := state.ReadNode(from.Root)
	enrolment, _ := state.ReadEnrolment(from.Root)

	from.Fallback = settings.Layer{}
	if node.Name != "" && !node.StartK3s {
		from.Fallback.Set(settings.StartK3s, host.NodeState, "false")
		from.Fallback.Set(settings.WGInterface, host.NodeState, node.Interface)
	}
	s, err := from.Load(ctx, sources.Brief, progress.Discard)
	if !sources.Idle(err) || enrolment.Hub == "" {
		return s, err
	}

	from.Fallback.Set(settings.Hub, state.EnrolmentFile, enrolment.Named()...)
	from.Fallback.Set(settings.HubFingerprint, state.EnrolmentFile, settings.Texts(enrolment.Fingerprints)...)
	return from.Load(ctx, sources.Brief, progress.Discard)
}

// needAccess skips a check of the tunnel while the hub has yet to say what the tunnel is.
func (w *worker) needAccess(e doctor.Exam) error {
	if w.access.Link != nil {
		return nil
	}
	if err := e.Need(doctor.Hub, doctor.Lease); err != nil {
		return err
	}
	return doctor.Skip("there is no lease yet")
}

// lastError returns why the service's last attempt failed, if it did so in this step, and else otherwise.
func lastError(root host.Root, step progress.Step, otherwise error) error {
	last, _ := state.ReadLastJoin(root)
	failure := last.Join.Error
	steps := last.Join.Steps
	if failure == nil || len(steps) == 0 || steps[len(steps)-1].Name != step {
		return otherwise
	}
	if failure.Code == "" {
		failure.Code = FromLastJoin
	}
	return failure
}

// answeringFirst puts the servers of the hubs that answer before the others.
func answeringFirst(servers []*url.URL, hubs []report.KnownHub) []*url.URL {
	answers := map[netip.Addr]bool{}
	for _, hub := range hubs {
		answers[hub.Address] = hub.Answers
	}
	return hubclient.AnsweringFirst(servers, func(hub netip.Addr) bool { return answers[hub] })
}

// serverVerdict is the outcome of the one preflight, which several checks share. The check of the ranges needs it too,
// and cannot wait for the check of the server, which may wait for the ranges.
type serverVerdict struct {
	worker *worker

	once    sync.Once
	cluster network.Cluster
	err     error
}

// ask runs the preflight at its first call.
func (v *serverVerdict) ask(e doctor.Exam) error {
	v.once.Do(func() {
		ctx, cancel := context.WithTimeout(e, doctor.AnswerLimit*3/2) // A token that is rejected is tried for 2 s.
		defer cancel()
		w := v.worker
		v.cluster, v.err = network.Preflight(ctx, w.spec.Preflight(w.access, w.servers[0]), w.servers)
	})
	return v.err
}

// checks returns the preflight at the server that has given the verdict.
func (v *serverVerdict) checks() k3sinstall.Preflight {
	return v.worker.spec.Preflight(v.worker.access, v.cluster.Server)
}
