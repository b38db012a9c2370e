package leave

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
)

func TestTheSettingsDecideWhatANoticeAsksFor(t *testing.T) {
	now := time.Now()
	within := func(kind protocol.NoticeKind, d time.Duration) cloud.Notice {
		return cloud.Notice{Kind: kind, Deadline: now.Add(d)}
	}
	rebalance := cloud.Notice{Kind: protocol.Rebalance}
	spot := within(protocol.Stop, time.Minute)

	for name, test := range map[string]struct {
		onRebalance bool
		given       cloud.Notice
		want        cloud.Notice
	}{
		"none":                     {onRebalance: true},
		"a rebalance never forces": {onRebalance: true, given: rebalance, want: rebalance},
		"a rebalance, not wanted":  {given: rebalance},
		"spot keeps its deadline":  {given: spot, want: spot},
		"a scale-in": {
			given: cloud.Notice{Kind: protocol.Terminate},
			want:  within(protocol.Terminate, time.Hour),
		},
		"back into the warm pool": {given: cloud.Notice{Kind: protocol.Stop}, want: within(protocol.Stop, time.Hour)},
	} {
		cfg := spec.Settings{DrainOnRebalance: test.onRebalance, DrainTimeout: time.Hour}
		assert.Equal(t, test.want, withDeadline(test.given, cfg, now), name)
	}
}
