package protocol

import (
	"encoding/base64"
	"encoding/json"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/lab/sample"
)

func stored[T any](t *testing.T, name string) (message T) {
	data := sample.Read(t, "../../testdata/format-1/protocol/"+name+".json")
	require.NoError(t, json.Unmarshal(data, &message))
	sample.AssertWhole(t, data, message)
	return message
}

func TestMessagesOfVersion1AreReadAndWrittenWhole(t *testing.T) {
	_, err := ParseInvite(stored[Request](t, "enrol-by-invite").Invite)
	require.NoError(t, err)
	stored[Reply](t, "enrol-reply")
	stored[Report](t, "report")
	assert.Equal(t, Terminate, stored[Notice](t, "notice").Kind)
	stored[Remaining](t, "notice-reply")
	stored[Status](t, "status-reply")
	assert.Equal(t, Removed, stored[fault.Error](t, "refusal").Code)
}

// The hub rebuilds the request with the code that signs it, so an old image's proof holds for as long as this does.
func TestAProofOfVersion1IsSignedOverTheSameBytes(t *testing.T) {
	request := stored[Request](t, "enrol-by-role")
	want := request.Proofs[0]
	signed, err := time.Parse(dateFormat, want.Date)
	require.NoError(t, err)
	seed, err := base64.StdEncoding.DecodeString(sample.PresharedKey)
	require.NoError(t, err)
	binding := Binding{Hub: want.Hub, Node: Keys{TLS: seed}.Fingerprint(), WireGuardKey: request.WireGuardKey}
	got, err := binding.Prove(t.Context(), aws.Credentials{AccessKeyID: "ASIAEXAMPLE", SecretAccessKey: "example", SessionToken: want.SecurityToken}, want.Region, signed)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
