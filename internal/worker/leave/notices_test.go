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
	for name, c := range map[string]struct {
		onRebalance bool
		given, want cloud.Notice
	}{
		"none":                     {true, cloud.Notice{}, cloud.Notice{}},
		"a rebalance never forces": {true, rebalance, rebalance},
		"a rebalance, not wanted":  {false, rebalance, cloud.Notice{}},
		"spot keeps its deadline":  {false, within(protocol.Stop, time.Minute), within(protocol.Stop, time.Minute)},
		"a scale-in": {
			false, cloud.Notice{Kind: protocol.Terminate}, within(protocol.Terminate, time.Hour),
		},
		"back into the warm pool": {false, cloud.Notice{Kind: protocol.Stop}, within(protocol.Stop, time.Hour)},
	} {
		cfg := spec.Settings{DrainOnRebalance: c.onRebalance, DrainTimeout: time.Hour}
		assert.Equal(t, c.want, withDeadline(c.given, cfg, now), name)
	}
}
