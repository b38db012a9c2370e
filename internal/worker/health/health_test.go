package health

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

func TestEachTroubleEndsAJoinAtItsOwnTime(t *testing.T) {
	always := func(reading Reading) func(int) Reading { return func(int) Reading { return reading } }
	for name, c := range map[string]struct {
		// trafficEvery is in looks, and 0 for none.
		trafficEvery int
		read         func(look int) Reading
		after        time.Duration
		why          Reason
	}{
		"all is well":      {trafficEvery: 1, read: always(Present)},
		"k3s has not come": {trafficEvery: 1, read: always(NotYet)},
		"a dead tunnel": {
			read:  always(Failed),
			after: 20 * time.Second,
			why:   "nothing comes through the tunnel",
		},
		"a deleted Node": {
			trafficEvery: 1,
			read:         always(Absent),
			after:        20 * time.Second,
			why:          "its Node is gone",
		},
		"a new CA": {
			trafficEvery: 1,
			read:         always(Failed),
			after:        30 * time.Second,
			why:          "its Node cannot be read",
		},
		"only handshakes": {
			trafficEvery: 3,
			read:         always(Failed),
			after:        30 * time.Second,
			why:          "its Node cannot be read",
		},
		"a repair, or a short restart of the server": {
			trafficEvery: 1,
			read: func(look int) Reading {
				return map[int]Reading{3: Absent, 7: Failed, 8: Failed, 9: Failed}[look]
			},
		},
	} {
		watch := Start(0, "n", now.Add(365*day), now)
		var received int64
		var why Reason
		var after time.Duration
		for look := 1; look < 100 && why == ""; look++ {
			if c.trafficEvery > 0 && look%c.trafficEvery == 0 {
				received++
			}
			why, _ = watch.SawTunnel(received)
			if why == "" && watch.WantsNode() {
				why = watch.SawNode(c.read(look))
			}
			if why != "" {
				after = time.Duration(look) * Every
			}
		}
		assert.Equal(t, c.why, why, name)
		assert.Equal(t, c.after, after, name)
	}
}

func TestAGroupRenewsOverAMonthAndWellBeforeItsCertificatesExpire(t *testing.T) {
	expires := now.Add(365 * day)
	onDay := map[int]int{}
	for i := range 300 {
		name := fmt.Sprintf("i-%017x", i)
		watch := Start(0, name, expires, now)
		passed := 0
		for watch.SawCertificate(name, expires, now.Add(time.Duration(passed)*day)) == "" {
			passed++
		}
		require.InDelta(t, 60, 365-passed, 16, "days left")
		onDay[passed]++
	}
	assert.Less(t, slices.Max(slices.Collect(maps.Values(onDay))), 25)
}

func TestShortCertificatesCauseNoLoopOfRestarts(t *testing.T) {
	expires := now.Add(10 * day)
	watch := Start(0, "n", expires, now)
	assert.Empty(t, watch.SawCertificate("n", expires, now.Add(23*time.Hour)))
	assert.NotEmpty(t, watch.SawCertificate("n", expires, now.Add(day)))
}

func TestANodeIsWaitedForLongerIfItWasNeverSeen(t *testing.T) {
	var fresh, deleted Absence
	deleted.Lasts(true, false, now)
	for _, a := range []*Absence{&fresh, &deleted} {
		assert.False(t, a.Lasts(false, true, now))
	}
	assert.True(t, deleted.Lasts(false, true, now.Add(5*time.Second)))
	assert.False(t, fresh.Lasts(false, true, now.Add(29*time.Second)))
	assert.False(t, fresh.Lasts(false, false, now.Add(time.Hour)), "k3s imports images")
	assert.False(t, fresh.Lasts(false, true, now.Add(time.Hour)))
	assert.True(t, fresh.Lasts(false, true, now.Add(time.Hour+30*time.Second)))
}
