package up

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

func TestUpWaitsThroughPassingFailuresAndEndsWithTheLastCause(t *testing.T) {
	passing := progress.Event{Kind: progress.Failed, Step: progress.Preflight, Fault: fault.New("no handshake", "")}
	final := progress.Event{Kind: progress.Failed, Step: progress.Credentials, Fault: fault.Refusal("", "removed", "")}
	shown := 0
	w := newWatcher(func(progress.Event) { shown++ })
	assert.Equal(t, "not joined after 1m0s: wgjoin.service does not answer", w.failure(true, time.Minute).What)

	assert.False(t, w.see(passing))
	assert.False(t, w.see(progress.Event{Kind: progress.Changed}))
	assert.Equal(t, "not joined after 1m0s: preflight: no handshake", w.failure(true, time.Minute).What)

	assert.True(t, w.see(final))
	assert.Equal(t, 2, shown, "the command's error shows the last")
	assert.Equal(t, fault.Final, w.failure(false, time.Minute).Kind)
	assert.Equal(t, "not joined: credentials: removed", w.failure(false, time.Minute).What)

	assert.True(t, w.see(progress.Event{Kind: progress.Succeeded}))
	assert.Nil(t, w.failure(false, time.Minute))
}
