package control

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	// askEvery is how often the cloud is asked again about the same instances.
	askEvery = 10 * time.Second
	askLimit = 8 * time.Second
)

// instances passes questions from the rounds to the cloud, and its answers back, so that no round waits for it.
type instances struct {
	// fleet is nil if the hub has no credentials.
	fleet cloud.Fleet
	// questions holds those that the last round has missed.
	questions chan []k3sinstall.ProviderID
	answers   atomic.Pointer[cloud.States]
}

// idOf returns "" unless the cloud can be asked about a lease's machine.
func (i *instances) idOf(l registry.Lease) k3sinstall.ProviderID {
	if id := k3sinstall.ProviderID(l.ProviderID); i.fleet != nil && i.fleet.Covers(id) {
		return id
	}
	return ""
}

func (i *instances) stateOf(l registry.Lease) cloud.InstanceState {
	if answers := i.answers.Load(); answers != nil {
		return (*answers)[k3sinstall.ProviderID(l.ProviderID)]
	}
	return cloud.Unknown
}

// ask takes the place of any question that still waits. It belongs to the rounds.
func (i *instances) ask(missed []registry.Lease) {
	var ids []k3sinstall.ProviderID
	for _, l := range missed {
		if id := i.idOf(l); id != "" {
			ids = append(ids, id)
		}
	}
	select {
	case <-i.questions:
	default:
	}
	i.questions <- ids
}

// AskCloud learns the state of the instances that the rounds miss, until ctx ends.
func (c *Controller) AskCloud(ctx context.Context) {
	var repeats progress.Repeats
	var asked []k3sinstall.ProviderID
	var askedAt time.Time
	for {
		var ids []k3sinstall.ProviderID
		select {
		case <-ctx.Done():
			return
		case ids = <-c.instances.questions:
		}
		slices.Sort(ids)
		if slices.Equal(ids, asked) && time.Since(askedAt) < askEvery {
			continue
		}
		asked, askedAt = ids, time.Now()
		repeats.Trouble(ctx, c.learnStates(ctx, ids), func(why string) {
			c.log.Warn("cannot learn the state of quiet instances, so their silence counts", "why", why)
		})
	}
}

func (c *Controller) learnStates(ctx context.Context, ids []k3sinstall.ProviderID) error {
	if len(ids) == 0 {
		c.instances.answers.Store(nil)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	states, err := c.instances.fleet.States(ctx, ids)
	c.instances.answers.Store(&states)
	for _, state := range states {
		if state == cloud.Terminated {
			c.Cluster.wakeRounds()
		}
	}
	return err
}

// CheckRights says whose rights the hub has in its cloud, or "" if it has no credentials, and fails if one is missing.
func (c *Controller) CheckRights(ctx context.Context) (identity string, _ error) {
	if c.instances.fleet == nil {
		return "", nil
	}
	var ids []k3sinstall.ProviderID
	for _, l := range c.store.Snapshot().Leases.All() {
		ids = append(ids, c.instances.idOf(l))
	}
	return c.instances.fleet.Check(ctx, ids)
}
