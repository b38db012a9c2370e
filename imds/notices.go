package imds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const lifecyclePath = "autoscaling/target-lifecycle-state"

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
	// Time is when it happens, by AWS's clock. It is zero if the notice does not say.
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
func NewPoller(endpoint string) Poller { return Poller{newClient(endpoint)} }

// Close ends its connections.
func (p Poller) Close() { p.client.close() }

// Poll makes one attempt. With an error, it still returns the notices that it could read.
func (p Poller) Poll(ctx context.Context) (notices Notices, err error) {
	err = p.client.readAll(ctx, []read{
		{"spot/instance-action", true, func(body []byte) (err error) {
			notices.Spot, err = parseInterruption(body)
			return err
		}},
		{lifecyclePath, true, notices.Lifecycle.read},
		{"events/recommendations/rebalance", true, func(body []byte) error {
			var notice struct{ NoticeTime string }
			notices.Rebalance = json.Unmarshal(body, &notice) == nil && notice.NoticeTime != ""
			return nil
		}},
	})
	if err != nil {
		return notices, p.client.explain(ctx, err)
	}
	return notices, nil
}

func (l *Lifecycle) read(body []byte) error {
	*l = Lifecycle(strings.TrimSpace(string(body)))
	return nil
}

func parseInterruption(body []byte) (*Interruption, error) {
	var notice struct{ Action, Time string }
	if json.Unmarshal(body, &notice) != nil {
		return nil, errors.New("the notice is not JSON")
	}
	if notice.Action != "terminate" && notice.Action != "stop" && notice.Action != "hibernate" {
		return nil, fmt.Errorf("its action: %w", malformed(notice.Action))
	}
	at, _ := time.Parse(time.RFC3339, notice.Time) // A notice counts without it.
	return &Interruption{Terminates: notice.Action == "terminate", Time: at}, nil
}
