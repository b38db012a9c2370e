package aws

import (
	"context"
	"slices"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const describeInstances action = "ec2:DescribeInstances"

// States asks the regions side by side, so that a region which is down holds up no other.
func (f *fleet) States(ctx context.Context, ids []k3sinstall.ProviderID) (cloud.States, error) {
	var mu sync.Mutex
	regions := map[string]map[string]cloud.InstanceState{}
	var calls errgroup.Group
	for region, instanceIDs := range byRegion(ids) {
		calls.Go(func() error {
			found, err := f.statesIn(ctx, region, instanceIDs)
			mu.Lock()
			defer mu.Unlock()
			regions[region] = found
			return err
		})
	}
	err := calls.Wait()

	states := cloud.States{}
	for _, id := range ids {
		i, covered := instanceOf(id)
		if state := regions[i.region][i.id]; covered && state != cloud.Unknown {
			states[id] = state
		}
	}
	return states, err
}

// statesIn returns the states of one region's instances, by instance ID. With an error, it has those of the pages that
// came before.
func (f *fleet) statesIn(ctx context.Context, region string, ids []string) (map[string]cloud.InstanceState, error) {
	states := map[string]cloud.InstanceState{}
	for batch := range slices.Chunk(ids, maxFilterValues) {
		token := ""
		for {
			page, err := f.describePage(ctx, region, batch, token)
			if err != nil {
				return states, err
			}
			for _, found := range page.Instances {
				states[found.ID] = stateNamed(found.State)
			}

			if page.NextToken == "" || page.NextToken == token {
				break
			}
			token = page.NextToken
		}
	}
	return states, nil
}

func (f *fleet) describePage(ctx context.Context, region string, ids []string, token string) (instancePage, error) {
	var page instancePage
	err := f.call(ctx, describeInstances, func(credentials sdk.Credentials) (err error) {
		page, err = f.ec2.describeInstances(ctx, credentials, region, ids, token)
		return err
	})
	return page, err
}

func stateNamed(name string) cloud.InstanceState {
	switch name {
	case "pending", "running":
		return cloud.Running
	case "stopping", "stopped":
		return cloud.Stopped
	case "shutting-down", "terminated":
		return cloud.Terminated
	default:
		return cloud.Unknown
	}
}
