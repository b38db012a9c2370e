package protocol

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func stored[T any](t *testing.T, name string) T {
	var message T
	data := sample.Read(t, "../../testdata/format-1/protocol/"+name+".json")
	require.NoError(t, json.Unmarshal(data, &message))
	sample.AssertWhole(t, data, message)
	return message
}

func TestMessagesOfVersion1AreReadAndWrittenWhole(t *testing.T) {
	_, err := ParseInvite(stored[Request](t, "enrol-by-invite").Invite)
	require.NoError(t, err)
	stored[Request](t, "enrol-by-role")
	stored[Reply](t, "enrol-reply")
	stored[Report](t, "report")
	assert.Equal(t, Terminate, stored[Notice](t, "notice").Kind)
	stored[Remaining](t, "notice-reply")
	stored[Status](t, "status-reply")
	assert.Equal(t, Removed, stored[fault.Error](t, "refusal").Code)
}
