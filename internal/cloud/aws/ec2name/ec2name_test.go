package ec2name

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachFormTakesEveryKindOfNameAndNothingElse(t *testing.T) {
	letters := func(count int) string { return strings.Repeat("a", count) }
	tests := []struct {
		name           string
		is             func(string) bool
		valid, invalid []string
	}{
		{
			name:  "instance ID",
			is:    IsInstanceID,
			valid: []string{"i-01234567", "i-0123456789abcdef0"},
			invalid: []string{
				"i-", "i-0123456", "i-012345678", "i-0123456789ABCDEF0", "i-0123456\n", "i-" + letters(18),
			},
		},
		{
			name:    "region",
			is:      IsRegion,
			valid:   []string{"us-east-1", "us-gov-west-1", "us-isob-east-1", "eusc-de-east-1", "ap-southeast-10"},
			invalid: []string{"us-east", "us-east-1a", "us-east-100", "s3-east-1", "us-east-2'", "US-EAST-1"},
		},
		{
			name: "zone",
			is:   IsZone,
			valid: []string{
				"us-east-1a", "us-gov-west-1b", "cn-northwest-1c", "us-west-2-lax-1a", "us-east-1-wl1-bos-wlz-1",
				"eusc-de-east-1a", "ap-southeast-10a", "us-east-1-" + letters(8),
			},
			invalid: []string{
				"nova", "use2-az1", "us-east-1", "us-east-1ab", "us-east-1-", "us-east-1--a", "us-east-1-a-",
				"us-east-1-" + letters(9), "us-east-1-a-b-c-d-e",
			},
		},
		{
			name: "instance type",
			is:   IsInstanceType,
			valid: []string{
				"t3.micro", "u-6tb1.112xlarge", "m7i-flex.large", "c7i.metal-24xl", "p6e-gb200.36xlarge",
				letters(30) + "." + letters(30),
			},
			invalid: []string{"t3", "t3.", "3t.micro", "t3.micro-", "t3.a.b", letters(31) + ".a", "a." + letters(31)},
		},
		{
			name:    "VPC",
			is:      IsVPCID,
			valid:   []string{"vpc-0a1b2c3d", "vpc-" + letters(32)},
			invalid: []string{"vpc-", "subnet-0a1b2c3d", "vpc-" + letters(33)},
		},
		{
			name:    "role",
			is:      IsRoleName,
			valid:   []string{"worker", "A_b+c=d,e.f@g-1", letters(64)},
			invalid: []string{"a/b", "aws:ec2-instance", "two\nroles", letters(65)},
		},
	}
	for _, test := range tests {
		for _, text := range test.valid {
			assert.True(t, test.is(text), "%s: %q", test.name, text)
		}
		for _, text := range append(test.invalid, "") {
			assert.False(t, test.is(text), "%s: %q", test.name, text)
		}
	}
}
