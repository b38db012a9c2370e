// Package instances asks the cloud about the instances of quiet members. The reaper leaves its questions here, and
// takes whatever answers have come, so that no round waits for the cloud.
package instances

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/hub/broadcast"
	"github.com/wgjoin/wgjoin/internal/hub/registry"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/k3sinstall"
)

const (
	// askEvery is how often the cloud is asked again about the same instances.
	askEvery = 10 * time.Second
	askLimit = 8 * time.Second
)

// Fleet is the cloud's instances.
type Fleet interface {
	Covers(id k3sinstall.ProviderID) bool
	States(ctx context.Context, ids []k3sinstall.ProviderID) (cloud.States, error)
}

// Controller is safe for concurrent use.
type Controller struct {
	fleet Fleet
	log   *slog.Logger
	// asked holds a token while the question is one that Run has yet to see.
	asked      chan struct{}
	terminated broadcast.Signal

	mu       sync.Mutex
	question []k3sinstall.ProviderID
	answers  cloud.States
}

// New returns a controller that needs [Controller.Run].
func New(fleet Fleet, log *slog.Logger) *Controller {
	return &Controller{fleet: fleet, log: log, asked: make(chan struct{}, 1)}
}

// Covers reports whether the cloud can be asked about a lease's machine.
func (c *Controller) Covers(lease registry.Lease) bool {
	return c.fleet.Covers(k3sinstall.ProviderID(lease.ProviderID))
}

// Ask has the cloud asked about these leases' instances, in place of any earlier question. It does not wait.
func (c *Controller) Ask(leases []registry.Lease) {
	var ids []k3sinstall.ProviderID
	for _, lease := range leases {
		if c.Covers(lease) {
			ids = append(ids, k3sinstall.ProviderID(lease.ProviderID))
		}
	}
	slices.Sort(ids)

	c.mu.Lock()
	c.question = ids
	c.mu.Unlock()
	select {
	case c.asked <- struct{}{}:
	default:
	}
}

// StateOf returns the cloud's last answer about a lease's instance, or cloud.Unknown.
func (c *Controller) StateOf(lease registry.Lease) cloud.InstanceState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[k3sinstall.ProviderID(lease.ProviderID)]
}

// Terminated returns a channel that is closed when the cloud next says that an instance has ended.
func (c *Controller) Terminated() <-chan struct{} { return c.terminated.Next() }

// Run answers the questions until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var repeats progress.Repeats
	var last []k3sinstall.ProviderID
	var lastAsked time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.asked:
		}
		c.mu.Lock()
		ids := c.question
		c.mu.Unlock()
		if slices.Equal(ids, last) && time.Since(lastAsked) < askEvery {
			continue
		}

		last = ids
		lastAsked = time.Now()
		repeats.TellError(ctx, c.learn(ctx, ids), func(why string) {
			c.log.Warn("cannot learn the state of quiet instances, so their silence counts", "why", why)
		})
	}
}

// learn replaces all answers, also after a failure: an old answer that an instance exists would keep it for ever.
func (c *Controller) learn(ctx context.Context, ids []k3sinstall.ProviderID) error {
	states, err := c.statesOf(ctx, ids)
	c.mu.Lock()
	c.answers = states
	c.mu.Unlock()
	for _, state := range states {
		if state == cloud.Terminated {
			c.terminated.Send()
			break
		}
	}
	return err
}

func (c *Controller) statesOf(ctx context.Context, ids []k3sinstall.ProviderID) (cloud.States, error) {
	if len(ids) == 0 {
		return cloud.States{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	return c.fleet.States(ctx, ids)
}
