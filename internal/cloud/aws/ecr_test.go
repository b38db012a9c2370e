package aws

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab/awsmock"
)

// kubeletAsks matches a host as the kubelet does, label by label.
func kubeletAsks(host string) bool {
	return slices.ContainsFunc(registryPatterns(), func(pattern string) bool {
		matches, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(host, ".", "/"))
		return matches
	})
}

func TestEachFormOfRegistryIsAskedAtItsOwnAPI(t *testing.T) {
	for form, api := range map[string]string{
		"dkr.ecr.eu-west-1.amazonaws.com":                "api.ecr.eu-west-1.amazonaws.com",
		"dkr.ecr.cn-north-1.amazonaws.com.cn":            "api.ecr.cn-north-1.amazonaws.com.cn",
		"dkr.ecr.eusc-de-east-1.amazonaws.eu":            "api.ecr.eusc-de-east-1.amazonaws.eu",
		"dkr.ecr.us-iso-east-1.c2s.ic.gov":               "api.ecr.us-iso-east-1.c2s.ic.gov",
		"dkr.ecr.us-isob-east-1.sc2s.sgov.gov":           "api.ecr.us-isob-east-1.sc2s.sgov.gov",
		"dkr.ecr.eu-isoe-west-1.cloud.adc-e.uk":          "api.ecr.eu-isoe-west-1.cloud.adc-e.uk",
		"dkr.ecr.us-isof-south-1.csp.hci.ic.gov":         "api.ecr.us-isof-south-1.csp.hci.ic.gov",
		"dkr.ecr-fips.us-gov-west-1.amazonaws.com":       "api.ecr-fips.us-gov-west-1.amazonaws.com",
		"dkr-ecr.us-east-2.on.aws":                       "ecr.us-east-2.api.aws",
		"dkr-ecr-fips.us-east-2.on.aws":                  "ecr-fips.us-east-2.api.aws",
		"dkr-ecr.cn-north-1.on.amazonwebservices.com.cn": "ecr.cn-north-1.api.amazonwebservices.com.cn",
	} {
		host := "123456789012." + form
		mock := &awsmock.Mock{}
		registry, private := RegistryAt(host)
		require.True(t, private, host)
		assert.True(t, kubeletAsks(host), host)
		client := ecr.NewFromConfig(configFor(mock, registry.Region), registry.chooseEndpoint)
		_, err := client.GetAuthorizationToken(t.Context(), nil)
		require.NoError(t, err)
		assert.Equal(t, api, mock.Calls("")[0].Host)
	}
}

var otherRegistries = []string{
	"public.ecr.aws", "ecr-public.aws.com", "docker.io", "nginx", "123456789012.dkr.ecr.us-east-1.amazonaws.com.a.test",
	"a.test.123456789012.dkr.ecr.us-east-1.amazonaws.com", "123456789012.dkr.ecr.s3-us-west-2.amazonaws.com",
	"1234567890123.dkr.ecr.us-east-1.amazonaws.com",
}

func TestNoOtherHostGetsAPassword(t *testing.T) {
	for _, host := range otherRegistries {
		_, private := RegistryAt(host)
		assert.False(t, private, host)
	}
	assert.False(t, slices.ContainsFunc(otherRegistries[:4], kubeletAsks))
}

func FuzzRegistryAt(f *testing.F) {
	for _, host := range append(otherRegistries, "123456789012.dkr.ecr.us-east-1.amazonaws.com:443") {
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if registry, private := RegistryAt(host); private {
			name, _, _ := strings.Cut(strings.ToLower(host), ":")
			assert.True(t, kubeletAsks(name))
			assert.NotEmpty(t, Host("ecr", registry.Region))
		}
	})
}
