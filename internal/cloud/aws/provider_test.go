package aws

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/imds"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

func TestTheMostSevereNoticeWinsWithItsDeadline(t *testing.T) {
	now := time.Now()
	spot := func(terminates bool, in time.Duration) *imds.Interruption {
		return &imds.Interruption{Terminates: terminates, Time: now.Add(in)}
	}
	until := func(kind protocol.NoticeKind, in time.Duration) cloud.Notice {
		return cloud.Notice{Kind: kind, Deadline: now.Add(in)}
	}
	for name, c := range map[string]struct {
		notices imds.Notices
		want    cloud.Notice
	}{
		"in service":  {imds.Notices{Lifecycle: "InService"}, cloud.Notice{}},
		"on standby":  {imds.Notices{Lifecycle: "Standby"}, cloud.Notice{}},
		"a rebalance": {imds.Notices{Rebalance: true}, cloud.Notice{Kind: protocol.Rebalance}},
		"spot": {
			imds.Notices{Spot: spot(true, time.Minute), Rebalance: true}, until(protocol.Terminate, time.Minute),
		},
		"hibernation":   {imds.Notices{Spot: spot(false, -time.Second)}, until(protocol.Stop, -time.Second)},
		"a wrong clock": {imds.Notices{Spot: spot(true, -24*time.Hour)}, until(protocol.Terminate, spotWarning)},
		"no time":       {imds.Notices{Spot: &imds.Interruption{}}, until(protocol.Stop, spotWarning)},
		"a scale-in":    {imds.Notices{Lifecycle: "Terminated"}, cloud.Notice{Kind: protocol.Terminate}},
		"a warm pool":   {imds.Notices{Lifecycle: "Warmed:Stopped"}, cloud.Notice{Kind: protocol.Stop, Standby: true}},
		"a stop during the scale-in": {
			imds.Notices{Spot: spot(false, time.Minute), Lifecycle: "Terminated"},
			until(protocol.Terminate, time.Minute),
		},
	} {
		assert.Equal(t, c.want, gravest(c.notices, now), name)
	}
}
