// Package election chooses the hub that reaps, with client-go. That links every API group of Kubernetes, so it is apart
// from package kube, which workers use too.
package election

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/wgjoin/wgjoin/internal/kube"
)

// These are the times of Kubernetes' own controllers.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Campaign stands for election until ctx ends. It calls lead for each term, with a context that ends with it.
func Campaign(ctx context.Context, api kube.Latest, identity string, lead func(context.Context)) error {
	leases, err := coordination.NewForConfigAndClient(&rest.Config{Host: "https://k3s", UserAgent: "wgjoin"},
		&http.Client{Transport: api, Timeout: renewDeadline / 2})
	for err == nil && ctx.Err() == nil {
		var elector *leaderelection.LeaderElector
		elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: kube.HubNamespace, Name: kube.ReaperLease}, Client: leases,
				LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
		})
		if err == nil {
			elector.Run(klog.NewContext(ctx, klog.Logger{})) // The hub logs each term itself.
		}
	}
	return err
}
