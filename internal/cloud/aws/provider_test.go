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
		"in service":  {notices: imds.Notices{Lifecycle: "InService"}, want: cloud.Notice{}},
		"on standby":  {notices: imds.Notices{Lifecycle: "Standby"}, want: cloud.Notice{}},
		"a rebalance": {notices: imds.Notices{Rebalance: true}, want: cloud.Notice{Kind: protocol.Rebalance}},
		"spot": {
			notices: imds.Notices{Spot: spot(true, time.Minute), Rebalance: true},
			want:    until(protocol.Terminate, time.Minute),
		},
		"hibernation": {
			notices: imds.Notices{Spot: spot(false, -time.Second)},
			want:    until(protocol.Stop, -time.Second),
		},
		"a wrong clock": {
			notices: imds.Notices{Spot: spot(true, -24*time.Hour)},
			want:    until(protocol.Terminate, spotWarning),
		},
		"no time":    {notices: imds.Notices{Spot: &imds.Interruption{}}, want: until(protocol.Stop, spotWarning)},
		"a scale-in": {notices: imds.Notices{Lifecycle: "Terminated"}, want: cloud.Notice{Kind: protocol.Terminate}},
		"a warm pool": {
			notices: imds.Notices{Lifecycle: "Warmed:Stopped"},
			want:    cloud.Notice{Kind: protocol.Stop, Standby: true},
		},
		"a stop during the scale-in": {
			notices: imds.Notices{Spot: spot(false, time.Minute), Lifecycle: "Terminated"},
			want:    until(protocol.Terminate, time.Minute),
		},
	} {
		assert.Equal(t, c.want, mostSevere(c.notices, now), name)
	}
}
