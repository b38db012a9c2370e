package broadcast

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestASendWakesAllWhoWaitAndNobodyWhoComesLater(t *testing.T) {
	var signal Signal
	signal.Send()
	first := signal.Next()
	second := signal.Next()
	assert.False(t, isClosed(first))

	signal.Send()
	assert.True(t, isClosed(first))
	assert.True(t, isClosed(second))
	assert.False(t, isClosed(signal.Next()))
}
