package imds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	spotPath      = "spot/instance-action"
	lifecyclePath = "autoscaling/target-lifecycle-state"
	rebalancePath = "events/recommendations/rebalance"
)

// Lifecycle is the state that an Auto Scaling group is taking an instance to.
// It is empty outside a group, and may be empty on a new instance.
type Lifecycle string

// Terminating reports whether the group is ending the instance.
func (l Lifecycle) Terminating() bool { return l == "Terminated" || l == "Warmed:Terminated" }

// Warmed reports whether the instance is meant for a warm pool, and not for work.
func (l Lifecycle) Warmed() bool { return strings.HasPrefix(string(l), "Warmed:") }

// Interruption is a spot notice.
type Interruption struct {
	// Terminates is false for a stop or a hibernation.
	Terminates bool
	// Time is when the interruption happens, by AWS's clock. It is zero if the notice does not say.
	Time time.Time
}

// Notices is what EC2 has announced for this instance.
type Notices struct {
	Spot      *Interruption
	Lifecycle Lifecycle
	Rebalance bool
}

// Poller reads notices, and keeps its IMDSv2 token from one read to the next.
type Poller struct{ client *client }

// NewPoller makes no request yet. An empty endpoint means EC2's own.
func NewPoller(endpoint string) Poller { return Poller{client: newClient(endpoint)} }

// Close ends the Poller's connections.
func (p Poller) Close() { p.client.close() }

// Poll makes one attempt. With an error, it still returns the notices that it could read.
func (p Poller) Poll(ctx context.Context) (Notices, error) {
	var notices Notices
	err := p.client.readFields(ctx,
		field{path: spotPath, optional: true, parse: notices.setSpot},
		field{path: lifecyclePath, optional: true, parse: notices.Lifecycle.set},
		field{path: rebalancePath, optional: true, parse: notices.setRebalance},
	)
	if err != nil {
		return notices, p.client.explain(ctx, err)
	}
	return notices, nil
}

func (l *Lifecycle) set(body []byte) error {
	*l = Lifecycle(strings.TrimSpace(string(body)))
	return nil
}

func (n *Notices) setSpot(body []byte) (err error) {
	n.Spot, err = parseInterruption(body)
	return err
}

// setRebalance takes a malformed recommendation for none, since a recommendation is only advice.
func (n *Notices) setRebalance(body []byte) error {
	var notice struct{ NoticeTime string }
	err := json.Unmarshal(body, &notice)
	n.Rebalance = err == nil && notice.NoticeTime != ""
	return nil
}

func parseInterruption(body []byte) (*Interruption, error) {
	var notice struct{ Action, Time string }
	if err := json.Unmarshal(body, &notice); err != nil {
		return nil, errors.New("the notice is not JSON")
	}
	if notice.Action != "terminate" && notice.Action != "stop" && notice.Action != "hibernate" {
		return nil, fmt.Errorf("its action: %w", malformed(notice.Action))
	}

	at, _ := time.Parse(time.RFC3339, notice.Time) // A notice counts without its time.
	return &Interruption{Terminates: notice.Action == "terminate", Time: at}, nil
}
