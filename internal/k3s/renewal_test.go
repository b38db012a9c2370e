package k3s

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestWorkersRenewOnDifferentDaysAfterTheServerAndBeforeTheWarning(t *testing.T) {
	days := map[time.Duration]bool{}
	for i := range 500 {
		margin := WorkerMargin(fmt.Sprintf("worker-%d", i))
		assert.Less(t, margin, ServerMargin)
		assert.Greater(t, margin, WarningMargin)
		days[margin/day] = true
	}
	assert.Len(t, days, 30)
}

func TestARenewalIsDueWithinItsMargin(t *testing.T) {
	assert.False(t, RenewalDue(now.Add(day), day, now))
	assert.True(t, RenewalDue(now.Add(day-time.Second), day, now))
	assert.False(t, RenewalDue(time.Time{}, day, now), "there is no certificate")
}

func TestARenewalThatDidNotHelpIsNotRepeatedAtOnce(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{
		10 * day:      day,
		4 * time.Hour: 2 * time.Hour,
		-day:          time.Hour,
	} {
		assert.Equal(t, now.Add(want), NextRenewal(now.Add(left), now), left)
	}
}

func TestDaysLeftAreRoundedDown(t *testing.T) {
	assert.Equal(t, 1, DaysLeft(now.Add(2*day-time.Second), now))
	assert.Equal(t, -1, DaysLeft(now.Add(-time.Second), now))
}
