package join

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/plan"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

func situation(r Result, starting bool) spec.Situation {
	trusted := r.Spec.Machine.Agent.CA()
	return spec.Situation{
		Cluster: r.Cluster, Starting: starting, StalePods: k3s.StalePodNetwork(r.Cluster.PodRanges),
		OtherCA: len(trusted) > 0 && len(r.Cluster.CA) > 0 && !kube.SameCA(trusted, r.Cluster.CA),
	}
}

// mend returns what must come before k3s can start. If that is anything, it leaves k3s stopped.
func mend(s spec.Spec, remedy spec.Remedy, unit systemd.State, units *host.Systemd, sink progress.Sink) []plan.Change {
	switch {
	case remedy.Depth == spec.Forget:
		return plan.Do("stop k3s and clear its certificates, containers and pod network, since "+remedy.Why,
			func(ctx context.Context) error { return forgetNode(ctx, s, units, sink) })
	case remedy.Depth == spec.ClearPods:
		return plan.Do("stop k3s and clear its containers and pod network, since "+remedy.Why,
			func(ctx context.Context) error { return HaltK3s(ctx, units) })
	case remedy.Depth == spec.Restart && unit.Running():
		return plan.Do("stop k3s, whose pods run on, since "+remedy.Why,
			func(ctx context.Context) error { return units.Stop(ctx, systemd.K3sAgent) })
	}
	return nil
}

// mendUnmanaged does what it can for a k3s that somebody else starts, and asks for the rest.
func mendUnmanaged(r Result, retrying bool, sink progress.Sink) []plan.Change {
	s := r.Spec
	starting := k3s.Runs(k3s.RoleAgent) && (!retrying || k3s.ImportsImages())
	remedy, env := s.Remedy(situation(r, starting), time.Now()), s.Root.At(host.EnvFile)
	switch {
	case remedy.Depth == spec.Forget && r.Cluster.Forgotten:
		return plan.Do("remove k3s's certificates, with which it could not join again", func(context.Context) error {
			err := disk.Remove(s.Machine.Agent.CredentialFiles()...)
			sink.Warn("the Node is gone; stop k3s, end its containers, and start it again from %s", env)
			return err
		})
	case remedy.Depth != spec.Keep && k3s.Runs(k3s.RoleAgent):
		sink.Warn("restart k3s from %s, since %s", env, remedy.Why)
	}
	return nil
}

// dropExternalIP takes an address that the machine has lost off its Node. It only warns: the node works without.
func dropExternalIP(ctx context.Context, s spec.Spec, sink progress.Sink) {
	if s.Identity.ExternalIP.IsValid() {
		return
	}
	reader := s.NodeReader()
	defer reader.Close()
	node, err := reader.Read(ctx)
	if err != nil || !s.OwnsExternalIP(node.ExternalIP) {
		return
	}
	client, err := reader.Client()
	if err == nil {
		err = client.Nodes().DropExternalIP(ctx, node)
	}
	if err != nil {
		sink.Warn("cannot remove the external IP %s from the Node: %v", node.ExternalIP, err)
	} else {
		sink.Changed("remove the external IP " + node.ExternalIP + " from the Node")
	}
}

// forgetNode clears what belongs to a Node that this machine no longer is.
func forgetNode(ctx context.Context, s spec.Spec, units *host.Systemd, sink progress.Sink) error {
	if old := s.Machine.CertName; old != s.Identity.Name {
		sink.Warn("this machine was Node %s; remove that on the server with: kubectl delete node %[1]s", old)
	}
	if err := HaltK3s(ctx, units); err != nil {
		return err
	}
	if err := saveState(s, func(n *state.Node) { n.UID = "" }); err != nil {
		return err
	}
	return disk.Remove(s.Machine.Agent.CredentialFiles()...)
}

// HaltK3s stops k3s so that it stays stopped, and ends what would outlive it.
func HaltK3s(ctx context.Context, units *host.Systemd) error {
	if err := disk.Remove(state.ReadyFile); err != nil {
		return err
	}
	if err := units.Stop(ctx, systemd.K3sAgent); err != nil {
		return err
	}
	return k3s.ClearPods()
}
