package leave

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/state"
)

func TestADrainToLeaveEndsOnlyWhenThePodsAreGoneOrTimeIsUp(t *testing.T) {
	away := errors.New("the API is away")
	held := protocol.Remaining{Held: 1}
	stopping := protocol.Remaining{Stopping: 1}
	for name, test := range map[string]struct {
		state drainState
		over  bool
		text  string
	}{
		"no pod is left":          {state: drainState{inUse: true}, over: true},
		"a budget holds one":      {state: drainState{left: held}, text: held.String()},
		"one is stopping":         {state: drainState{left: stopping, inUse: true}, text: stopping.String()},
		"no kubelet could end it": {state: drainState{left: stopping}, over: true},
		"the budgets are not read": {
			state: drainState{err: away, inUse: true},
			text:  "the API is away; trying until --drain-timeout",
		},
		"nor are they in time": {
			state: drainState{err: away, inUse: true, expired: true},
			over:  true,
			text:  "the pods are not drained: the API is away",
		},
		"one never stops": {
			state: drainState{left: stopping, inUse: true, overdue: true},
			over:  true,
			text:  "the drain has timed out; " + stopping.String(),
		},
	} {
		over, text := test.state.judge()
		assert.Equal(t, test.over, over, name)
		assert.Equal(t, test.text, text, name)
	}
}

func TestDownSaysHowToRemoveANodeThatMayBeLeft(t *testing.T) {
	enrolled := state.Node{Name: "n", Hub: "vps:51820"}
	assert.Empty(t, clusterAdvice(enrolled, "", true))
	assert.Empty(t, clusterAdvice(state.Node{}, "", false))
	assert.Contains(t, clusterAdvice(enrolled, "", false), "on the hub run: wgjoin hub remove n")
	assert.Contains(t, clusterAdvice(state.Node{Name: "n"}, "", false), "on the server run: kubectl delete node n")
	assert.Contains(t, clusterAdvice(state.Node{}, "the file is damaged", false), "wgjoin hub remove NAME")
}

func TestANoticeIsLiftedOnlyByAReadThatIsComplete(t *testing.T) {
	var reasons []string
	n := &Notices{rejoin: func(why string) { reasons = append(reasons, why) }}
	assert.False(t, n.take(cloud.Notice{}, false), "nothing is known")

	require.True(t, n.take(cloud.Notice{Kind: protocol.Stop}, false))
	require.True(t, n.take(cloud.Notice{}, false))
	require.True(t, n.take(cloud.Notice{Kind: protocol.Rebalance}, false))
	assert.Equal(t, protocol.Stop, n.pending.Kind)
	require.True(t, n.take(cloud.Notice{Kind: protocol.Terminate}, false))
	assert.Equal(t, protocol.Terminate, n.pending.Kind)
	assert.Empty(t, reasons)

	require.True(t, n.take(cloud.Notice{}, true))
	assert.Zero(t, n.pending)
	assert.Equal(t, []string{"the notice is over"}, reasons)
}

func TestANoticeIsRepeatedUntilTheHubHasHeardItAndNoPodIsLeft(t *testing.T) {
	script := []pass{{left: protocol.Remaining{Held: 1}}, {hubMissed: true}, {}}
	var sent []protocol.Notice
	n := &Notices{
		root:    host.Root(t.TempDir()),
		log:     progress.Discard,
		joined:  true,
		pending: cloud.Notice{Kind: protocol.Terminate, Deadline: time.Now().Add(-time.Second)},
		drain: func(_ context.Context, notice protocol.Notice) (pass, error) {
			sent = append(sent, notice)
			return script[len(sent)-1], nil
		},
	}
	for range 5 {
		n.tell(t.Context())
	}
	assert.Equal(t, slices.Repeat([]protocol.Notice{{Kind: protocol.Terminate, Expired: true}}, 3), sent)
}
