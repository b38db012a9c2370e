package pathprobe

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The ICMP types of an echo.
const (
	echoReply   = 0
	echoRequest = 8
)

func echoPacket(kind byte, mark Mark, sent time.Duration) []byte {
	packet := make([]byte, icmpHeaderLen)
	packet[0] = kind
	packet = append(packet, mark...)
	return binary.BigEndian.AppendUint64(packet, uint64(sent))
}

func TestOnlyTheReplyToAMarkedEchoIsAnAnswer(t *testing.T) {
	answer, ok := parseAnswer(echoPacket(echoReply, Direct, time.Second), 3*time.Second)
	assert.True(t, ok)
	assert.Equal(t, Answer{Mark: Direct, Size: LeastSize, RoundTrip: 2 * time.Second}, answer)
	for name, packet := range map[string][]byte{
		"a request":         echoPacket(echoRequest, Direct, 0),
		"another program's": echoPacket(echoReply, "12345678", 0),
		"from the future":   echoPacket(echoReply, Direct, time.Hour),
		"cut short":         echoPacket(echoReply, Direct, 0)[:20],
	} {
		_, ok := parseAnswer(packet, time.Second)
		assert.False(t, ok, name)
	}
}

func FuzzParseAnswer(f *testing.F) {
	f.Add(echoPacket(echoReply, ViaHub, 1))
	f.Fuzz(func(t *testing.T, packet []byte) {
		if answer, ok := parseAnswer(packet, time.Hour); ok {
			assert.True(t, answer.RoundTrip >= 0 && answer.RoundTrip <= time.Hour)
		}
	})
}
