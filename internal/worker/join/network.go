package join

import (
	"cmp"
	"context"

	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// checkRanges fails if a range of the cluster overlaps one of this machine's networks.
func checkRanges(s spec.Spec) error {
	return k3s.CheckRanges(s.Access.Network, s.Interface, s.Machine.K3sHasRun)
}

func askNetwork(ctx context.Context, s spec.Spec, cluster k3sinstall.Cluster) (kube.PodNetwork, error) {
	body, err := s.Preflight().AgentConfig(ctx, cluster)
	if err != nil {
		return kube.PodNetwork{}, err
	}
	return kube.ParsePodNetwork(body)
}

// checkNetwork returns the cluster's pod network, and fails if this machine cannot be part of that. It only warns
// a node that has joined: keeping it out at a reboot would make things worse. It asks unless it is told.
func checkNetwork(ctx context.Context, r Result, told kube.PodNetwork, sink progress.Sink) (
	_ kube.PodNetwork, err error) {
	s := r.Spec
	if len(told.Pods) == 0 {
		told, err = askNetwork(ctx, s, r.Cluster)
		if err != nil {
			sink.Warn("the server does not tell its pod network, so that is not checked: %v", err)
			return s.Access.Network, nil
		}
	}
	s.Access.Network = told
	err = cmp.Or(s.CheckNetwork(r.Path.MTU), checkRanges(s))
	if err != nil && r.Cluster.Registered {
		sink.Warn("%v", err)
		return told, nil
	}
	return told, err
}
