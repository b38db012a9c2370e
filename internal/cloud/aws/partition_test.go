package aws

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePartitionsAgreeWithTheSDKsEndpointRules(t *testing.T) {
	for _, p := range partitions() {
		found, _ := partitionOf(p.home)
		assert.Equal(t, p, found)

		parameters := sts.EndpointParameters{Region: &p.home}
		endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), parameters)
		require.NoError(t, err)
		assert.Equal(t, endpoint.URI.Host, Host("sts", p.home))
	}
}

func TestOnlyARegionHasAHost(t *testing.T) {
	assert.Equal(t, "sts.xx-future-12.amazonaws.com", Host("sts", "xx-future-12"))
	for _, text := range []string{
		"", "s3-east-1", "us-east", "us-east-1a", "usa-east-1", "us-novel-east-1", "cn-a-north-1", "eusc-east-1",
		"us-east-1.example.com", "us-" + strings.Repeat("a", 35) + "-1",
	} {
		assert.Empty(t, Host("sts", text), text)
	}
}
