package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestTheGravestNoticeStandsWithItsDeadline(t *testing.T) {
	now := time.Now()
	spot := func(terminates bool, in time.Duration) *imds.Interruption {
		return &imds.Interruption{Terminates: terminates, Time: now.Add(in)}
	}
	for name, c := range map[string]struct {
		notices imds.Notices
		want    pending
	}{
		"in service":                 {imds.Notices{Lifecycle: "InService"}, pending{}},
		"on standby":                 {imds.Notices{Lifecycle: "Standby"}, pending{}},
		"a rebalance":                {imds.Notices{Rebalance: true}, pending{kind: protocol.Rebalance}},
		"spot":                       {imds.Notices{Spot: spot(true, time.Minute), Rebalance: true}, pending{protocol.Terminate, now.Add(time.Minute)}},
		"hibernation":                {imds.Notices{Spot: spot(false, -time.Second)}, pending{protocol.Stop, now.Add(-time.Second)}},
		"our clock is a day ahead":   {imds.Notices{Spot: spot(true, -24*time.Hour)}, pending{protocol.Terminate, now.Add(spotWarning)}},
		"a notice with no time":      {imds.Notices{Spot: &imds.Interruption{}}, pending{protocol.Stop, now.Add(spotWarning)}},
		"a scale-in":                 {imds.Notices{Lifecycle: "Terminated"}, pending{protocol.Terminate, now.Add(time.Hour)}},
		"back into the warm pool":    {imds.Notices{Lifecycle: "Warmed:Stopped"}, pending{protocol.Stop, now.Add(time.Hour)}},
		"a stop during the scale-in": {imds.Notices{Spot: spot(false, time.Minute), Lifecycle: "Terminated"}, pending{protocol.Terminate, now.Add(time.Minute)}},
	} {
		assert.Equal(t, c.want, pendingOf(c.notices, &config{drainOnRebalance: true, drainTimeout: time.Hour}, now), name)
	}
}
