package issuer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const inBucket = "https://mine.s3.us-east-2.amazonaws.com"

func TestWhatIsNotAskedForStaysAsItIs(t *testing.T) {
	const random = `^https://wgjoin-[a-z2-7]{16}\.s3\.eu-west-1\.amazonaws\.com$`
	tests := []struct {
		asked   Place
		current string
		want    string
	}{
		{current: inBucket, want: inBucket},
		{asked: Place{Region: "us-east-2"}, current: inBucket, want: inBucket},
		{asked: Place{Bucket: "next"}, current: inBucket, want: "https://next.s3.us-east-2.amazonaws.com"},
		{asked: Place{Region: "eu-west-1"}, current: inBucket, want: random},
		{asked: Place{Region: "eu-west-1"}, want: random},
		{asked: Place{URL: "https://oidc.test/"}, current: inBucket, want: "^https://oidc.test$"},
	}
	for _, test := range tests {
		issuer, problems := Choose(test.asked, test.current)
		assert.Empty(t, problems, test)
		assert.Regexp(t, test.want, issuer)
	}
}

func TestAPlaceThatAWSCouldNotUseIsRefused(t *testing.T) {
	for asked, want := range map[Place]string{
		{}:                                   "give the region",
		{Region: "us-east-2", Bucket: "a.b"}: "must be 3 to 63",
		{Region: "us-east-2", Bucket: "ab"}:  "must be 3 to 63",
		{Region: "us-east-2", Bucket: strings.Repeat("a", 64)}: "must be 3 to 63",
		{Region: "us-east-2", URL: "https://oidc.test"}:        "leave out region and bucket",
		{URL: "http://oidc.test"}:                              "must be https",
	} {
		_, problems := Choose(asked, "")
		assert.ErrorContains(t, problems.Err(), want, asked)
	}
}

func TestOnlyAHostOfS3IsABucket(t *testing.T) {
	assert.Equal(t, Place{Bucket: "mine", Region: "us-east-2"}, PlaceOf(inBucket))
	const lookalike = "https://mine.s3.us-east-2.example.com"
	assert.Equal(t, Place{URL: lookalike}, PlaceOf(lookalike))
}
