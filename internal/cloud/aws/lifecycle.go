package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	describeGroupInstances  action = "autoscaling:DescribeAutoScalingInstances"
	completeLifecycleAction action = "autoscaling:CompleteLifecycleAction"
	// maxGroupQuery is how many instances the first of those takes.
	maxGroupQuery = 50
	// hookName is the hook that waits for our drain. A group's other hooks wait for something else.
	hookName = "wgjoin-terminating"
)

func (f *fleet) autoScaling(region string) *autoscaling.Client {
	return autoscaling.NewFromConfig(f.config, func(o *autoscaling.Options) { o.Region = region })
}

// groupOf returns a group that one of these instances is in, or "".
func (f *fleet) groupOf(ctx context.Context, region string, ids []string) (group string, err error) {
	err = f.call(ctx, describeGroupInstances, func(sdk.Credentials) error {
		query := &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: ids}
		reply, err := f.autoScaling(region).DescribeAutoScalingInstances(ctx, query)
		if err == nil && len(reply.AutoScalingInstances) > 0 {
			group = sdk.ToString(reply.AutoScalingInstances[0].AutoScalingGroupName)
		}
		return err
	})
	return group, err
}

// complete reports whether the hook was waiting.
func (f *fleet) complete(ctx context.Context, i instance, group string) (waited bool, err error) {
	err = f.call(ctx, completeLifecycleAction, func(sdk.Credentials) error {
		_, err := f.autoScaling(i.region).CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: &group, InstanceId: &i.id,
			LifecycleHookName: new(hookName), LifecycleActionResult: new("CONTINUE"),
		})
		waited = err == nil
		if errorCode(err) == "ValidationError" {
			return nil
		}
		return err
	})
	return waited, err
}

// Release is not done while the hook is not waiting, since an instance hears of its end before the hook begins to.
func (f *fleet) Release(ctx context.Context, id k3sinstall.ProviderID) (done bool, _ error) {
	i, _ := instanceOf(id) // The caller has asked Covers.
	group, err := f.groupOf(ctx, i.region, []string{i.id})
	done = err == nil
	if group != "" {
		done, err = f.complete(ctx, i, group)
	}
	return done || fault.Has(err, Denied), err
}
