// Package aws is AWS as a worker sees it through IMDS and ECR, and as the hub sees it through STS, EC2 and
// Auto Scaling.
package aws

import (
	"context"
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

// spotWarning is how long before an interruption its notice comes.
const spotWarning = 2 * time.Minute

type provider struct {
	imds.Poller
	endpoint string
}

// NewProvider makes no request yet. An empty endpoint means EC2's own IMDS.
func NewProvider(endpoint string) cloud.Provider {
	return provider{Poller: imds.NewPoller(endpoint), endpoint: endpoint}
}

func (p provider) Instance(ctx context.Context, failed func(error)) (cloud.Instance, error) {
	found, err := imds.Read(ctx, p.endpoint, failed)
	if err != nil {
		return cloud.Instance{}, err
	}
	return describe(found), nil
}

func describe(found imds.Instance) cloud.Instance {
	capacity := "on-demand"
	if found.Spot {
		capacity = "spot"
	}
	instance := cloud.Instance{
		ID:          found.ID,
		Region:      found.Region,
		Zone:        found.Zone,
		Type:        found.Type,
		Description: fmt.Sprintf("EC2 instance %s, %s in %s", found.ID, found.Type, found.Zone),
		ProviderID:  k3sinstall.EC2ProviderID(found.Zone, found.ID),
		PublicIP:    found.PublicIP,
		Registries:  registryPatterns(),
		UserData:    found.UserData,
		Labels: []string{
			"topology.kubernetes.io/zone=" + found.Zone,
			"topology.kubernetes.io/region=" + found.Region,
			"node.kubernetes.io/instance-type=" + found.Type,
			"node.kubernetes.io/capacity-type=" + capacity,
		},
	}
	if found.Lifecycle.Warmed() {
		what := fmt.Sprintf("this instance is in a warm pool (%.30s), and joins once it is InService", found.Lifecycle)
		instance.Standby = &fault.Error{Code: fault.Standby, What: what, Fix: "nothing needs doing"}
	}
	return instance
}

func (p provider) Notice(ctx context.Context) (cloud.Notice, error) {
	notices, err := p.Poll(ctx)
	return mostSevere(notices, time.Now()), err
}

func mostSevere(n imds.Notices, now time.Time) cloud.Notice {
	notice := cloud.Notice{Standby: n.Lifecycle.Warmed()}
	switch {
	case n.Lifecycle.Terminating(), n.Spot != nil && n.Spot.Terminates:
		notice.Kind = protocol.Terminate
	case n.Lifecycle.Warmed(), n.Spot != nil:
		notice.Kind = protocol.Stop
	case n.Rebalance:
		notice.Kind = protocol.Rebalance
	}
	if n.Spot != nil {
		notice.Deadline = spotDeadline(n.Spot.Time, now)
	}
	return notice
}

// spotDeadline gives the full warning time if the announced time makes no sense. That only shows that this machine's
// clock is wrong, which is no reason to hurry a drain past its disruption budgets.
func spotDeadline(announced, now time.Time) time.Time {
	left := announced.Sub(now)
	if left.Abs() > spotWarning {
		return now.Add(spotWarning)
	}
	return now.Add(left) // Unlike the announced time, this has a monotonic reading.
}

func (p provider) Prove(ctx context.Context, on cloud.Instance, bindings []protocol.Binding) ([]protocol.Proof, error) {
	credentials, err := imds.RoleCredentials(ctx, p.endpoint)
	if err != nil {
		return nil, err
	}

	proofs := make([]protocol.Proof, len(bindings))
	for i, binding := range bindings {
		proofs[i], err = Sign(ctx, binding, credentials, on.Region, time.Now())
		if err != nil {
			return nil, err
		}
	}
	return proofs, nil
}

func (p provider) Network(ctx context.Context) string {
	vpc, _ := imds.VPC(ctx, p.endpoint) // The VPC only improves a message, so a failure does not matter.
	return vpc
}

func (provider) IsInstanceID(name string) bool { return ec2name.IsInstanceID(name) }
