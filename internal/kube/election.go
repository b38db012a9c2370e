package kube

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ReaperLease is the Lease whose holder reaps.
const ReaperLease = "reaper"

// These are the times of Kubernetes' own controllers.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// viaLatest sends each request through the client of the moment, since a candidate outlives any certificate.
type viaLatest func() (*Client, error)

func (connect viaLatest) RoundTrip(request *http.Request) (*http.Response, error) {
	client, err := connect()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = client.server.Scheme, client.server.Host, client.server.Host
	return client.transport.RoundTrip(request)
}

// Campaign stands for the ReaperLease until ctx ends. It calls lead for each term, with a context that ends with it.
func Campaign(ctx context.Context, connect func() (*Client, error), identity string, lead func(context.Context)) error {
	leases, err := coordination.NewForConfigAndClient(&rest.Config{Host: "https://k3s", UserAgent: "wgjoin"},
		&http.Client{Transport: viaLatest(connect), Timeout: renewDeadline / 2})
	for err == nil && ctx.Err() == nil {
		var elector *leaderelection.LeaderElector
		elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: HubNamespace, Name: ReaperLease}, Client: leases,
				LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: lead, OnStoppedLeading: func() {}},
		})
		if err == nil {
			elector.Run(quiet(ctx))
		}
	}
	return err
}
