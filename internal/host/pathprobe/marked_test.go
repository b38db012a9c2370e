package pathprobe

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func reply(kind byte, mark Mark, sent time.Duration) []byte {
	return binary.BigEndian.AppendUint64(append([]byte{kind, 7: 0}, mark...), uint64(sent))
}

func TestOnlyTheReplyToAMarkedEchoIsAnAnswer(t *testing.T) {
	answer, ok := parseAnswer(reply(0, Direct, time.Second), 3*time.Second)
	assert.True(t, ok)
	assert.Equal(t, Answer{Mark: Direct, Size: LeastSize, RoundTrip: 2 * time.Second}, answer)
	for name, packet := range map[string][]byte{
		"a request": reply(8, Direct, 0), "another program's": reply(0, "12345678", 0),
		"from the future": reply(0, Direct, time.Hour), "cut short": reply(0, Direct, 0)[:20],
	} {
		_, ok := parseAnswer(packet, time.Second)
		assert.False(t, ok, name)
	}
}

func FuzzParseAnswer(f *testing.F) {
	f.Add(reply(0, ViaHub, 1))
	f.Fuzz(func(t *testing.T, packet []byte) {
		if answer, ok := parseAnswer(packet, time.Hour); ok {
			assert.True(t, answer.RoundTrip >= 0 && answer.RoundTrip <= time.Hour)
		}
	})
}
